rabbitmq:
  requested-heartbeat: 2s
  connection-timeout: 3s
  address-shuffle-mode: random
  listener:
    simple:
      scale-down-delay: 2s
      retry: { initial-interval: 100ms }
  topology:
    queues:
      - { name: plain }
      - { name: keyed, single-active-consumer: true }
      - { name: inbox }
      - { name: overrun }
