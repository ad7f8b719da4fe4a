package bench;

import org.springframework.amqp.rabbit.core.RabbitTemplate;

/** The jobs that publish. */
record Sender(Job job, Work work, RabbitTemplate template) {
  private static final int CALLERS = 10;
  private static final int PUBLISH_BATCH = 1000;

  void start() {
    if (job.way().equals("Publish")) {
      new Thread(this::publish).start();
    } else if (job.way().equals("Rpc")) {
      for (int caller = 0; caller < CALLERS; caller++) {
        int first = caller;
        new Thread(() -> call(first)).start();
      }
    }
  }

  /** Scoped operations, which Spring's manual gives for confirming many messages at once. */
  private void publish() {
    work.start();
    template.invoke(scoped -> {
      for (int first = 0; first < job.messages(); first += PUBLISH_BATCH) {
        int end = Math.min(first + PUBLISH_BATCH, job.messages());
        for (int id = first; id < end; id++) {
          scoped.convertAndSend(Job.QUEUE, Order.of(id, job.size()));
        }
        scoped.waitForConfirmsOrDie(10_000);
        for (int id = first; id < end; id++) {
          work.succeed(id);
        }
      }
      return null;
    });
  }

  private void call(int first) {
    work.start();
    for (int id = first; id < job.messages(); id += CALLERS) {
      var reply = (Order) template.convertSendAndReceive(Job.QUEUE, Order.of(id, job.size()));
      if (reply == null || reply.id() != id) {
        throw new IllegalStateException("request " + id + " got the reply " + reply);
      }
      work.succeed(id);
    }
  }
}
