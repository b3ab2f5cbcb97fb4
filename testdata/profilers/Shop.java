import java.util.concurrent.locks.LockSupport;

/** For args[0] milliseconds, two threads compute, allocate, contend and park, each in a method of its own. */
public class Shop {
    static final Object TILL = new Object();
    static volatile long total;
    static volatile byte[] kept;

    static void compute(int milliseconds) {
        long end = System.nanoTime() + milliseconds * 1_000_000L;
        while (System.nanoTime() < end) {
            for (int i = 0; i < 50_000; i++) total += i;
        }
    }

    static void descend(int depth) {
        if (depth > 0) descend(depth - 1);
        else compute(15);
    }

    static void allocate() {
        for (int i = 0; i < 200; i++) kept = new byte[20_000];
    }

    static void pay() {
        synchronized (TILL) {
            compute(40);
        }
    }

    static void rest() {
        LockSupport.parkNanos(TILL, 15_000_000);
    }

    static void serve(long end) {
        while (System.nanoTime() < end) {
            pay();
            allocate();
            if (Thread.currentThread().getName().equals("main")) descend(100);
            else rest();
        }
    }

    public static void main(String[] args) throws InterruptedException {
        long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000;
        Thread clerk = new Thread(() -> serve(end), "clerk;1 \uD83D\uDED2");
        clerk.start();
        serve(end);
        clerk.join();
    }
}
