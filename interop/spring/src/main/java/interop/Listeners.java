package interop;

import static interop.Service.seen;
import static interop.Service.shown;

import interop.Service.Cancelled;
import interop.Service.Order;
import interop.Service.Placed;
import interop.Service.Price;
import io.micrometer.tracing.Tracer;
import org.springframework.amqp.rabbit.annotation.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitHandler;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.stereotype.Component;

/** What Spring receives from the Rust service. */
@Component
class Listeners {
    private final Tracer tracer;

    Listeners(Tracer tracer) {
        this.tracer = tracer;
    }

    @RabbitListener(queuesToDeclare = @Queue("${run}.spring.orders"))
    void order(Order order, @Header("scenario") String scenario) {
        seen(scenario, order.id() + " " + order.customer() + " " + order.cents());
    }

    @RabbitListener(queuesToDeclare = @Queue("${run}.spring.text"))
    void text(String text) {
        seen("to Spring: text", text);
    }

    @RabbitListener(queuesToDeclare = @Queue("${run}.spring.rpc"), replyContentType = "application/json")
    Price price(Order order) {
        return new Price(order.id(), 3 * order.cents());
    }

    @RabbitListener(queues = "${run}.rust.refusing.dlq")
    void deadLetter(Order order, @Header("x-exception-message") String why) {
        seen("to Spring: dead letter of a compressed batch", order.id() + " " + why);
    }

    @RabbitListener(queuesToDeclare = @Queue("${run}.spring.failing"))
    void failing(String text) {
        seen("one file: retries in Spring", "call");
        throw new IllegalStateException(text);
    }

    @RabbitListener(queuesToDeclare = @Queue("${run}.spring.traced"))
    void traced(String firstTraceAndRustSpan) {
        var here = tracer.currentSpan().context();
        shown("3. Spring's listener trace " + here.traceId() + " span " + here.spanId() + " parent " + here.parentId());
        boolean follows = firstTraceAndRustSpan.equals(here.traceId() + " " + here.parentId());
        seen("one trace: and back to Spring", follows ? "a child of our span" : "no child of " + firstTraceAndRustSpan);
    }

    @RabbitListener(queuesToDeclare = @Queue("${run}.spring.unaddressed"))
    String unaddressed(String text) {
        seen("Spring itself: a reply with no address", "call");
        return text;
    }

    @Component
    @RabbitListener(queuesToDeclare = @Queue("${run}.spring.events"))
    static class Events {
        @RabbitHandler
        void placed(Placed event) {
            seen("to Spring: type headers", "placed " + event.id());
        }

        @RabbitHandler
        void cancelled(Cancelled event) {
            seen("to Spring: type headers", "cancelled " + event.id());
        }
    }
}
