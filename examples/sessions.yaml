# Cuts each user's clicks into sessions, wherever they pause for half an hour. `by`
# brings a user's rows together, so the windows run in parallel.
name: sessions
params: {clicks: examples/data/clicks.jsonl, pause_minutes: 30}
steps:
  - read: $clicks
  - sql: |
      WITH marked AS (
        SELECT *, time - lag(time) OVER (PARTITION BY user_id ORDER BY time) >= to_minutes($pause_minutes) AS paused
        FROM input
      )
      SELECT *, 1 + count(*) FILTER (paused) OVER (PARTITION BY user_id ORDER BY time) AS session
      FROM marked
    by: user_id
  - aggregate: min(time) AS began, count(*) AS clicks, arg_max(page, time) AS last_page
    by: user_id, session
  - sort: user_id, session
