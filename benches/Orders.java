import java.util.SplittableRandom;

/** Allocates args[0] times on each of two threads, in tens of thousands of distinct stacks of 20 to 30 frames. */
public class Orders {
    static volatile Object kept;

    static void route(int path, int steps) {
        if (steps == 0) {
            kept = new byte[1024 + (path & 1023)];
            return;
        }
        switch (path & 3) {
            case 0 -> parse(path >> 2, steps - 1);
            case 1 -> price(path >> 2, steps - 1);
            case 2 -> store(path >> 2, steps - 1);
            default -> reply(path >> 2, steps - 1);
        }
    }

    static void parse(int path, int steps) { route(path, steps); }

    static void price(int path, int steps) { route(path, steps); }

    static void store(int path, int steps) { route(path, steps); }

    static void reply(int path, int steps) { route(path, steps); }

    static void serve(int orders, int seed) {
        var random = new SplittableRandom(seed);
        for (int order = 0; order < orders; order++) {
            // Some paths are far more common than others, as in a real service.
            route(random.nextInt(1 << random.nextInt(15)), 8 + random.nextInt(5));
        }
    }

    public static void main(String[] args) throws InterruptedException {
        int orders = Integer.parseInt(args[0]);
        Thread other = new Thread(() -> serve(orders, 1));
        other.start();
        serve(orders, 2);
        other.join();
    }
}
