package bench;

import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.time.Instant;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLong;

/** The handler's body and its tally, as in job/src/work.rs and tally.rs. */
final class Work {
  private static final OperatingSystemMXBean SYSTEM =
      ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);

  private final Job job;
  private final Semaphore pool;
  private final AtomicIntegerArray calls;
  private final AtomicIntegerArray successes;
  private final long[] latencies;
  private final AtomicInteger handled = new AtomicInteger();
  private final AtomicInteger repeated = new AtomicInteger();
  private final AtomicInteger running = new AtomicInteger();
  private final AtomicLong runningSum = new AtomicLong();
  private final AtomicLong firstStart = new AtomicLong();
  private final AtomicLong lastEnd = new AtomicLong();
  private volatile long cpuAtFirstStart;

  Work(Job job) {
    this.job = job;
    pool = new Semaphore(job.pool() == null ? Integer.MAX_VALUE : job.pool(), true);
    calls = new AtomicIntegerArray(job.messages());
    successes = new AtomicIntegerArray(job.messages());
    latencies = new long[job.messages()];
  }

  void handle(Order order) throws InterruptedException {
    start();
    if (order.sent() != 0) {
      latencies[order.id()] = nowMicros() - order.sent();
    }
    if (order.millis() > 0) {
      int atOnce = running.incrementAndGet();
      runningSum.addAndGet(order.id() >= job.messages() / 2 ? atOnce : 0);
      pool.acquire();
      Thread.sleep((long) order.millis() * job.slowdown());
      pool.release();
      running.decrementAndGet();
    }
    if (order.fails() > 0 && calls.getAndIncrement(order.id()) < order.fails()) {
      throw new IllegalStateException("the order asked to fail");
    }
    succeed(order.id());
  }

  void start() {
    if (firstStart.get() == 0 && firstStart.compareAndSet(0, nowMicros())) {
      cpuAtFirstStart = cpuMicros();
    }
  }

  void succeed(int id) {
    lastEnd.accumulateAndGet(nowMicros(), Math::max);
    (successes.getAndSet(id, 1) == 0 ? handled : repeated).incrementAndGet();
  }

  Map<String, Number> report() {
    int done = handled.get();
    return Map.of(
        "handled", done,
        "repeated", repeated.get(),
        "first_start", firstStart.get(),
        "last_end", lastEnd.get(),
        "cpu", cpuMicros(),
        "cpu_at_first_start", cpuAtFirstStart,
        "workers", runningSum.get() / Math.max(1, job.messages() / 2.0),
        "latency_p99", done > 0 && done == job.messages() ? latencyP99() : 0);
  }

  private long latencyP99() {
    long[] settled = Arrays.stream(latencies).skip(latencies.length / 10).sorted().toArray();
    return settled[settled.length * 99 / 100];
  }

  private static long nowMicros() {
    var now = Instant.now();
    return now.getEpochSecond() * 1_000_000 + now.getNano() / 1000;
  }

  private static long cpuMicros() {
    return SYSTEM.getProcessCpuTime() / 1000;
  }
}
