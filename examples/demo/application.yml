# `cargo xtask demo` passes its broker's address in RABBITMQ_ADDRESSES.
rabbitmq:
  listeners:
    charge:
      concurrency: 2
      max-concurrency: 16
      scale-down-delay: 2s
      retry: { max-attempts: 3, initial-interval: 500ms }
