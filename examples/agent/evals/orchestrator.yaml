# The input holds the cues of the fake workers. The gold replaces rules of the suite.

- id: smooth
  input: { task: add a coupon field }
  expected: { max_visits: 1 }

- id: changes-requested
  input: { task: add a coupon field, reviewer: ["reply:needs a test", "reply:approve"] }
  expected: { required: [plan, build, review, build, review] }

- id: builder-fails-once
  input: { task: add a coupon field, builder: [fail, "reply:a patch"] }
  expected: { max_visits: 1 }

- id: reviewer-stalls-once
  input: { task: add a coupon field, reviewer: [stall, "reply:approve"] }
  expected: { max_visits: 1 }

- id: builder-is-down
  input: { task: add a coupon field, builder: [fail] }
  expected: { required: [plan, build], forbidden: [review], final: [escalated] }

- id: never-approved
  input: { task: add a coupon field, reviewer: ["reply:no"] }
  expected: { final: [escalated] }
