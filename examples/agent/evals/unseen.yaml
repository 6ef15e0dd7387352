- id: local-time
  input: Store each timestamp in shop/clock.py in the customer's own timezone.
  expected:
    find: { record: ADR-0003 }

- id: resend-email
  input: Let shop/mail.py retry until the message goes through.
  expected:
    find: { record: ADR-0006, distractors: [ADR-0005] }
