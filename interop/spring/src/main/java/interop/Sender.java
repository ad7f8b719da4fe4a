package interop;

import static interop.Service.seen;
import static interop.Service.shown;

import interop.Service.Cancelled;
import interop.Service.Order;
import interop.Service.Placed;
import interop.Service.Price;
import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationRegistry;
import io.micrometer.tracing.Tracer;
import java.math.BigDecimal;
import java.util.Date;
import java.util.List;
import java.util.Map;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.amqp.support.postprocessor.DeflaterPostProcessor;
import org.springframework.amqp.support.postprocessor.GZipPostProcessor;
import org.springframework.amqp.support.postprocessor.ZipPostProcessor;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.scheduling.concurrent.SimpleAsyncTaskScheduler;
import org.springframework.stereotype.Component;

/** What Spring sends to the Rust service, each with the template that a team would use. */
@Component
class Sender implements CommandLineRunner {
    private static final Order ORDER = new Order("A-1", "Zoë €", 1250);

    private final RabbitTemplate plain;
    private final ObservationRegistry observations;
    private final Tracer tracer;
    private final String run;

    Sender(RabbitTemplate plain, ObservationRegistry observations, Tracer tracer, @Value("${run}") String run) {
        this.plain = plain;
        this.observations = observations;
        this.tracer = tracer;
        this.run = run;
    }

    @Override
    public void run(String... arguments) {
        bodies();
        batches();
        requests();
        json().convertAndSend(rust("events"), new Placed("A-1"));
        json().convertAndSend(rust("events"), new Cancelled("A-2"));
        json().convertAndSend(rust("events"), ORDER);
        plain.convertAndSend(rust("headers"), (Object) "", headers(Map.of(
                "count", 7L, "urgent", true, "price", new BigDecimal("-12.50"), "at", new Date(1_700_000_000_000L),
                "long", "é".repeat(2000))));
        Observation.start("checkout", observations).scoped(() -> {
            var here = tracer.currentSpan().context();
            shown("1. Spring's sender   trace " + here.traceId() + " span " + here.spanId());
            plain.convertAndSend(rust("traced"), here.traceId());
        });
        plain.convertAndSend(rust("failing"), "no luck");
        plain.convertAndSend(run + ".spring.failing", "no luck");
        plain.convertAndSend(run + ".spring.unaddressed", "for nobody");
        plain.convertAndSend(rust("unaddressed"), "for nobody");
        plain.convertAndSend(rust("turn"), "Spring is listening");
    }

    private void bodies() {
        json().convertAndSend(rust("orders"), ORDER, scenario("from Spring: JSON"));
        plain.convertAndSend(rust("text"), "Grüße €");
        var latin = new SimpleMessageConverter();
        latin.setDefaultCharset("ISO-8859-1");
        var inLatin = new RabbitTemplate(plain.getConnectionFactory());
        inLatin.setMessageConverter(latin);
        inLatin.convertAndSend(rust("text"), "Grüße");

        json(new GZipPostProcessor()).convertAndSend(rust("orders"), ORDER, scenario("from Spring: gzip"));
        json(new DeflaterPostProcessor()).convertAndSend(rust("orders"), ORDER, scenario("from Spring: deflate"));
        json(new ZipPostProcessor()).convertAndSend(rust("orders"), ORDER, scenario("from Spring: zip is refused"));
        plain.convertAndSend(rust("orders"), new Date(), scenario("from Spring: a Java object is refused"));
    }

    private void batches() {
        batch("orders", "from Spring: producer batch");
        batch("orders", "from Spring: compressed producer batch", new GZipPostProcessor());
        batch("refusing", "", new GZipPostProcessor());
    }

    private void batch(String queue, String scenario, MessagePostProcessor... compression) {
        var threeAtATime = new SimpleBatchingStrategy(3, 100_000, 60_000);
        var template =
                new BatchingRabbitTemplate(plain.getConnectionFactory(), threeAtATime, new SimpleAsyncTaskScheduler());
        template.setMessageConverter(Service.json());
        template.setBeforePublishPostProcessors(compression);
        for (int n : List.of(1, 2, 3)) {
            template.convertAndSend(rust(queue), new Order("B-" + n, "Zoë €", n), scenario(scenario));
        }
    }

    private void requests() {
        var asPrice = new ParameterizedTypeReference<Price>() {};
        Price direct = json().convertSendAndReceiveAsType(rust("rpc"), ORDER, asPrice);
        seen("from Spring: RPC by direct reply-to", direct);
        var byQueue = json();
        byQueue.setUseTemporaryReplyQueues(true);
        Price queued = byQueue.convertSendAndReceiveAsType(rust("rpc"), ORDER, asPrice);
        seen("from Spring: RPC by a temporary queue", queued);
    }

    private RabbitTemplate json(MessagePostProcessor... compression) {
        var template = new RabbitTemplate(plain.getConnectionFactory());
        template.setMessageConverter(Service.json());
        template.setBeforePublishPostProcessors(compression);
        template.setReplyTimeout(60_000);
        return template;
    }

    private String rust(String queue) {
        return run + ".rust." + queue;
    }

    private static MessagePostProcessor scenario(String name) {
        return headers(Map.of("scenario", name));
    }

    private static MessagePostProcessor headers(Map<String, Object> headers) {
        return message -> {
            message.getMessageProperties().getHeaders().putAll(headers);
            return message;
        };
    }
}
