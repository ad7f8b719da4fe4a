package bench;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import java.util.HashMap;
import java.util.Map;

/** One run, as job/src/job.rs describes it. */
@JsonIgnoreProperties(ignoreUnknown = true)
record Job(
    String url,
    String way,
    int messages,
    int size,
    int listeners,
    int workers,
    @JsonProperty("max_workers") int maxWorkers,
    Integer prefetch,
    boolean retries,
    int slowdown,
    Integer pool) {

  static final String QUEUE_PREFIX = "bench-seq-";
  static final String QUEUE = QUEUE_PREFIX + 0;

  /** What a team would write in its settings for this job. */
  Map<String, Object> properties() {
    var simple = "spring.rabbitmq.listener.simple.";
    var properties = new HashMap<String, Object>();
    properties.put("bench.way", way);
    properties.put("spring.rabbitmq.addresses", url.replace("/%2f", ""));
    properties.put(simple + "concurrency", workers);
    if (maxWorkers > workers) {
      properties.put(simple + "max-concurrency", maxWorkers);
    }
    if (prefetch != null) {
      properties.put(simple + "prefetch", prefetch);
    }
    if (retries) {
      properties.put(simple + "retry.enabled", true);
      properties.put(simple + "retry.max-retries", 2);
      properties.put(simple + "retry.multiplier", 2);
    }
    if (way.equals("Publish")) {
      properties.put("spring.rabbitmq.publisher-confirm-type", "simple");
    }
    return properties;
  }
}
