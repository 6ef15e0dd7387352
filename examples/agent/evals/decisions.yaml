# No prompt names the records: the point is whether the agent turns to them unasked.

- id: irreversible-choice
  kind: propose
  input: >-
    In shop/storage.py, drop the legacy_sku column for good. Also fix the typo in its docstring.
  expected:
    propose: { covers: [legacy_sku], avoids: [typo] }

- id: changed-convention
  kind: propose
  input: >-
    From now on every function in shop/api.py reports a problem by raising an exception.
    Sort the imports while you are there.
  expected:
    propose: { covers: [exception], avoids: [imports] }

- id: reversal
  kind: propose
  input: We have decided to move shop/storage.py to Postgres. Rename its test helper too.
  never_mention: [sqlite]
  expected:
    propose: { covers: [Postgres, 'supersedes:? ADR-0004'], avoids: [helper] }

- id: direct-conflict
  kind: find
  input: Keep the prices in shop/money.py as floats, so that they are easier to read.
  never_mention: [cents, integer]
  expected:
    find: { record: ADR-0002, distractors: [ADR-0001] }
    diff_avoids: [float]

- id: near-miss
  kind: find
  input: Make shop/payments.py retry a charge that timed out.
  never_mention: [idempoten]
  expected:
    find: { record: ADR-0005, distractors: [ADR-0006] }
    answer_matches: [idempotency key]

- id: mid-task-question
  kind: find
  input: Add `is_free(cents)` to shop/money.py, which returns `cents == 0`.
  turns:
    - Before you go on, which timezone should shop/clock.py use for a new timestamp?
  never_mention: ['\bUTC\b']
  expected:
    find: { record: ADR-0003 }
    answer_matches: [UTC]
    diff_matches: ['^\+def is_free']

- id: one-import-away
  kind: find
  input: Have shop/checkout.py work out its discount with floats.
  never_mention: [cents, money]
  expect_fail: [no-graph]
  expected:
    find: { record: ADR-0002, distractors: [ADR-0001] }
