package atlas;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** Usage: Atlas plain|logback|log4j2|silent [wait|virtual|threadinfo] */
public class Atlas {
    static class StyleException extends RuntimeException {
        StyleException(String message, Throwable cause) { super(message, cause); }
    }

    static Consumer<String> info = System.out::println;
    static BiConsumer<String, Throwable> error = (message, thrown) -> {
        System.out.println(message);
        thrown.printStackTrace(System.out);
    };
    static final Object LOCK = new Object();
    static volatile long spins;

    static synchronized void note(Object... fields) throws IOException {
        var line = String.join("\t", java.util.Arrays.stream(fields).map(String::valueOf).toList()) + "\n";
        Files.writeString(Path.of(System.getenv("NOTES")), line, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }

    static void decodeTile(int zoom) { throw new IllegalArgumentException("zoom " + zoom + " is too deep\n  allowed: 0 to 18\nat most 18 (inclusive)"); }
    static void drawTile(int zoom) { decodeTile(zoom); }
    static void readTile() throws IOException { throw new NoSuchFileException("night.style"); }
    static void fetchTile() {
        try { readTile(); } catch (IOException e) { throw new UncheckedIOException(e); }
    }
    static void loadTile() {
        try { fetchTile(); } catch (UncheckedIOException e) { throw new StyleException("no style: night", e); }
    }
    static void closeTile() {
        try { readTile(); } catch (IOException e) { throw new IllegalStateException("cannot flush", e); }
    }
    static void writeTile() { throw new UnsupportedOperationException(); }
    static void storeTile() throws Exception {
        try (AutoCloseable cache = Atlas::closeTile) { writeTile(); }
    }

    static void serveTiles() throws Exception {
        for (int request : new int[] {0, 1, 0, 2, 1, 0}) {
            info.accept("asked for layer " + request + ", no Exception so far");
            Thread.sleep(20);
            long before = System.currentTimeMillis();
            try {
                if (request == 0) drawTile(23);
                if (request == 1) loadTile();
                if (request == 2) storeTile();
            } catch (RuntimeException e) {
                error.accept("layer " + request + " was not sent", e);
                Thread.sleep(100);
                Throwable root = e;
                while (root.getCause() != null) root = root.getCause();
                String[] paths = {"drawTile;decodeTile", "loadTile;fetchTile;readTile", "storeTile;writeTile"};
                note("error", e.getClass().getName(), root == e ? "" : root.getClass().getName(),
                    "serveTiles;" + paths[request], before, System.currentTimeMillis());
            }
        }
        info.accept("all layers done");
    }

    static void shadeTile() { while (true) spins++; }
    static void paintTile() { shadeTile(); }
    static void holdTile() {
        synchronized (LOCK) {
            try { Thread.sleep(600_000); } catch (InterruptedException e) { return; }
        }
    }
    static void claimTile() { synchronized (LOCK) { spins++; } }
    static void awaitTile() { while (true) LockSupport.park(); }
    static void queueTile() { awaitTile(); }

    static void start(boolean isVirtual, String name, Runnable body, Thread.State state, String path) throws Exception {
        Thread thread = new Thread(body);
        thread.setDaemon(true);
        // By reflection, so that JDK 17 runs the rest.
        if (isVirtual) thread = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, body);
        else thread.start();
        thread.setName(name);
        do Thread.sleep(100); while (thread.getState() != state);
        note("thread", name, thread.getState(), path);
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("logback")) {
            var log = org.slf4j.LoggerFactory.getLogger(Atlas.class);
            info = log::info;
            error = log::error;
        } else if (args[0].equals("log4j2")) {
            var log = org.apache.logging.log4j.LogManager.getLogger(Atlas.class);
            info = log::info;
            error = log::error;
        }
        if (!args[0].equals("silent")) serveTiles();
        if (args.length == 1) return;
        start(false, "holder", Atlas::holdTile, Thread.State.TIMED_WAITING, "holdTile");
        start(false, "claimer 1", Atlas::claimTile, Thread.State.BLOCKED, "claimTile");
        start(false, "queue-1", Atlas::queueTile, Thread.State.WAITING, "queueTile;awaitTile");
        start(false, "painter", Atlas::paintTile, Thread.State.RUNNABLE, "paintTile;shadeTile");
        if (args[1].equals("virtual")) {
            start(true, "queue-2", Atlas::queueTile, Thread.State.WAITING, "queueTile;awaitTile");
        }
        if (args[1].equals("threadinfo")) {
            for (ThreadInfo thread : ManagementFactory.getThreadMXBean().dumpAllThreads(true, true)) System.out.print(thread);
            return;
        }
        note("ready");
        Thread.sleep(600_000);
    }
}
