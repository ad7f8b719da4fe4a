package bench;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.Lifecycle;
import tools.jackson.databind.json.JsonMapper;

/** Talks to the driver as job/src/lib.rs describes. It takes one job after another, so that the JIT stays warm. */
public final class Main {
  private static final JsonMapper JSON = new JsonMapper();

  public static void main(String[] arguments) throws IOException {
    var driver = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = driver.readLine()) != null; ) {
      run(JSON.readValue(line, Job.class), driver);
      System.out.println("stopped");
    }
    System.exit(0);
  }

  private static void run(Job job, BufferedReader driver) throws IOException {
    var work = new Work(job);
    var application = new SpringApplicationBuilder(Service.class)
        .properties(job.properties())
        .initializers(context -> {
          context.getBeanFactory().registerSingleton("job", job);
          context.getBeanFactory().registerSingleton("work", work);
        });
    try (var context = application.run()) {
      System.out.println("ready");
      driver.readLine();
      context.getBean(RabbitListenerEndpointRegistry.class)
          .getListenerContainers()
          .forEach(Lifecycle::start);
      new Sender(job, work, context.getBean(RabbitTemplate.class)).start();
      while ("report".equals(driver.readLine())) {
        System.out.println(JSON.writeValueAsString(work.report()));
      }
    }
  }
}
