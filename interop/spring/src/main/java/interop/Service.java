package interop;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import org.springframework.amqp.rabbit.config.ContainerCustomizer;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.support.converter.ContentTypeDelegatingMessageConverter;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.postprocessor.DelegatingDecompressingPostProcessor;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** An ordinary Spring Boot service. It prints what it sees, and `cargo xtask interop` judges. */
@SpringBootApplication
public class Service {
    record Order(String id, String customer, long cents) {}

    record Price(String id, long cents) {}

    record Placed(String id) {}

    record Cancelled(String id) {}

    private static final PrintStream OUT =
            new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);

    public static void main(String[] arguments) {
        SpringApplication.run(Service.class, arguments);
    }

    static void seen(String scenario, Object what) {
        OUT.println("seen\t" + scenario + "\t" + what);
    }

    static void shown(String line) {
        OUT.println("shown\t" + line);
    }

    @Bean
    MessageConverter converter() {
        var byContentType = new ContentTypeDelegatingMessageConverter();
        byContentType.addDelegate("application/json", json());
        return byContentType;
    }

    static JacksonJsonMessageConverter json() {
        return new JacksonJsonMessageConverter("interop");
    }

    @Bean
    ContainerCustomizer<SimpleMessageListenerContainer> decompressing() {
        return container -> container.setAfterReceivePostProcessors(new DelegatingDecompressingPostProcessor());
    }
}
