positions:
  database: sqlite://positions.db?mode=rwc
  exchange: aircraft
  queue: aircraft.position.queue

rabbitmq:
  addresses: amqp://guest:guest@localhost:5672
  factories:
    # Many messages in hand, and little patience: a position is soon replaced by the next.
    position:
      concurrency: 2
      max-concurrency: 4
      prefetch: 250
      batch-size: 200
      retry: { max-attempts: 2, initial-interval: 200ms }
  topology:
    exchanges:
      - { name: "${positions.exchange}", type: topic }
    queues:
      - name: ${positions.queue}
        single-active-consumer: true
        bindings: [{ exchange: "${positions.exchange}", key: "position.#" }]
