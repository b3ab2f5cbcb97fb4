import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import jdk.jfr.Recording;

/** Works for a second at each of two periods within one chunk, and then records once more without its settings. */
public class Periods {
    static volatile long result;

    static void spin() {
        long end = System.nanoTime() + 1_000_000_000L;
        while (System.nanoTime() < end) {
            for (int i = 0; i < 200_000; i++) {
                result = result * 31 + i;
            }
        }
    }

    static void often() {
        spin();
    }

    static void seldom() {
        spin();
    }

    public static void main(String[] arguments) throws Exception {
        try (Recording recording = new Recording()) {
            recording.enable("jdk.ActiveSetting");
            recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(10));
            recording.start();
            often();
            Map<String, String> settings = recording.getSettings();
            settings.put("jdk.ExecutionSample#period", "50 ms");
            recording.setSettings(settings);
            seldom();
            recording.stop();
            recording.dump(Path.of("changed.jfr"));
        }
        try (Recording recording = new Recording()) {
            recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(10));
            recording.start();
            often();
            recording.stop();
            recording.dump(Path.of("unstated.jfr"));
        }
    }
}
