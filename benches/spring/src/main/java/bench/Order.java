package bench;

/** The body of every message, as job/src/order.rs describes it. */
public record Order(int id, int key, int millis, int fails, long sent, String text) {
  private static final int BARE_SIZE = 60;

  static Order of(int id, int size) {
    return new Order(id, 0, 0, 0, 0, "x".repeat(Math.max(0, size - BARE_SIZE)));
  }
}
