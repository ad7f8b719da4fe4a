# Both services read this file. `cargo xtask interop` sets AMQP_URL, and INTEROP_RUN to keep its queues apart.
spring:
  main:
    banner-mode: off
  rabbitmq:
    addresses: ${AMQP_URL}
    template:
      reply-timeout: 60s
      observation-enabled: true
    listener:
      simple:
        acknowledge-mode: Auto
        prefetch: 7
        observation-enabled: true
        retry:
          enabled: true
          max-retries: 4
          initial-interval: 20ms
    # Spring has no such key.
    listeners:
      refused:
        missing-queues-fatal: false

run: ${INTEROP_RUN}

logging:
  level:
    root: warn
management:
  tracing:
    sampling:
      probability: 1.0
