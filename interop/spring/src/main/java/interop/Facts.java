package interop;

import static interop.Service.seen;

import java.util.Map;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerEndpoint;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.context.properties.source.ConfigurationPropertySources;
import org.springframework.boot.rabbitmq.autoconfigure.RabbitProperties;
import org.springframework.core.env.SystemEnvironmentPropertySource;
import org.springframework.stereotype.Component;

/** Things that Spring's manual does not say, and that our settings or documentation rely on. */
@Component
record Facts(CachingConnectionFactory connections) implements CommandLineRunner {
    @Override
    public void run(String... arguments) {
        var client = connections.getRabbitConnectionFactory();
        seen("Spring itself: heartbeat and connection timeout",
                client.getRequestedHeartbeat() + " s, " + client.getConnectionTimeout() + " ms");
        seen("Spring itself: MAX_CONCURRENCY in the environment", simple("MAX_CONCURRENCY").getMaxConcurrency());
        seen("Spring itself: max-attempts", simple("RETRY_MAXATTEMPTS").getRetry().getMaxRetries() + " retries");
        seen("Spring itself: concurrency 5 under a maximum of 9", maximumBesideFixedConcurrency());
        seen("Spring itself: content_encoding identity", readIdentityEncoding());
    }

    /** The listener settings when this one variable is 9. */
    private static RabbitProperties.SimpleContainer simple(String key) {
        var environment = new SystemEnvironmentPropertySource(
                "systemEnvironment", Map.of("SPRING_RABBITMQ_LISTENER_SIMPLE_" + key, "9"));
        var binder = new Binder(ConfigurationPropertySources.from(environment));
        return binder.bindOrCreate("spring.rabbitmq", RabbitProperties.class).getListener().getSimple();
    }

    private String maximumBesideFixedConcurrency() {
        var factory = new SimpleRabbitListenerContainerFactory();
        factory.setConnectionFactory(connections);
        factory.setMaxConcurrentConsumers(9);
        var endpoint = new SimpleRabbitListenerEndpoint();
        endpoint.setConcurrency("5");
        endpoint.setMessageListener(message -> {});
        var container = new DirectFieldAccessor(factory.createListenerContainer(endpoint));
        return container.getPropertyValue("concurrentConsumers") + "-"
                + container.getPropertyValue("maxConcurrentConsumers");
    }

    private static String readIdentityEncoding() {
        var message = MessageBuilder.withBody("{}".getBytes())
                .setContentType("application/json").setContentEncoding("identity").build();
        try {
            return "read as " + Service.json().fromMessage(message);
        } catch (MessageConversionException | IllegalArgumentException refused) {
            return "refused";
        }
    }
}
