package bench;

import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.annotation.RabbitListenerConfigurer;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerEndpoint;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.annotation.Bean;
import org.springframework.stereotype.Component;

/** The Spring Boot service under test. */
@SpringBootApplication(proxyBeanMethods = false)
class Service {
  @Bean
  MessageConverter json() {
    return new JacksonJsonMessageConverter("bench");
  }

  /** The listeners after the first, which never get a message. */
  @Bean
  RabbitListenerConfigurer idleListeners(Job job) {
    return registrar -> {
      for (int listener = 1; listener < job.listeners(); listener++) {
        var endpoint = new SimpleRabbitListenerEndpoint();
        endpoint.setId("idle-" + listener);
        endpoint.setQueueNames(Job.QUEUE_PREFIX + listener);
        endpoint.setMessageListener(message -> {});
        registrar.registerEndpoint(endpoint);
      }
    };
  }

  @Component
  @ConditionalOnProperty(name = "bench.way", havingValue = "Json")
  record Consumer(Work work) {
    @RabbitListener(queues = Job.QUEUE)
    public void consume(Order order) throws InterruptedException {
      work.handle(order);
    }
  }

  @Component
  @ConditionalOnProperty(name = "bench.way", havingValue = "Rpc")
  record Server() {
    @RabbitListener(queues = Job.QUEUE)
    public Order answer(Order order) {
      return order;
    }
  }
}
