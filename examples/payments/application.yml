payments:
  database: sqlite://payments.db?mode=rwc
  queue: payment.queue
  receipts: receipt.queue

rabbitmq:
  addresses: amqp://guest:guest@localhost:5672
  factories:
    # Few messages in hand, and patience: a payment is tried for about two minutes before it is dead-lettered.
    payment:
      concurrency: 3
      prefetch: 5
      handler-timeout: 30s
      retry: { max-attempts: 8, initial-interval: 1s, max-interval: 1m }
      inbox-retention: 30d
  topology:
    queues:
      - name: ${payments.receipts}
