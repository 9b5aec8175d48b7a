package gangline.yarn;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.StandardOpenOption;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * What YARN's tracking link leads to: the doctor's report, kept among the master's logs. The
 * NodeManager serves it, under YARN's own access rules, so we open no port.
 */
final class Tracking {
    private static final String NAME = "gangline.txt";
    private static final long LEAST_PAUSE_MS = 10_000, PAUSE_FOR_EACH_MS = 100, TIMEOUT_MS = 15_000;
    /** The report on more would take much of the master's memory. */
    private static final int MOST_TRIALS = 5000;

    private final File page = new File(System.getenv("LOG_DIRS").split(",")[0], NAME);
    private final String application;
    private final int trials;

    Tracking(String application, int trials) {
        this.trials = trials;
        this.application = application;
    }

    static String url(YarnConfiguration conf) {
        return String.format("%s://%s:%s/node/containerlogs/%s/%s/%s?start=0",
            YarnConfiguration.useHttps(conf) ? "https" : "http", System.getenv("NM_HOST"),
            System.getenv("NM_HTTP_PORT"), System.getenv("CONTAINER_ID"), System.getenv("USER"),
            NAME);
    }

    private void askDoctor(File draft) throws IOException, InterruptedException {
        Process doctor =
            new ProcessBuilder(Launch.INSTALLED + "/bin/gangline", "doctor", "--folder=run")
                .redirectErrorStream(true)
                .redirectOutput(draft)
                .start();
        if (!doctor.waitFor(TIMEOUT_MS, TimeUnit.MILLISECONDS))
            doctor.destroyForcibly();
    }

    /** A page that cannot be written is no reason to end a run. */
    synchronized void write() throws InterruptedException {
        File draft = new File(NAME);
        String hints = String.format("%nFor more, on a machine with Hadoop's settings:%n%n"
                + "    gangline ui %1$s%n    gangline logs %1$s -f%n",
            application);
        try {
            Files.write(draft.toPath(), new byte[0]);
            if (trials <= MOST_TRIALS)
                askDoctor(draft);
            Files.write(
                draft.toPath(), hints.getBytes(StandardCharsets.UTF_8), StandardOpenOption.APPEND);
            Files.write(page.toPath(), Files.readAllBytes(draft.toPath()));
        } catch (IOException failure) {
            System.err.println("gangline: cannot write " + page + ": " + failure);
        }
    }

    void keepFresh() {
        try {
            for (Thread.sleep(1000);;) {
                long began = System.currentTimeMillis();
                write();
                Thread.sleep(Math.max(
                    LEAST_PAUSE_MS, PAUSE_FOR_EACH_MS * (System.currentTimeMillis() - began)));
            }
        } catch (InterruptedException ended) {
            Thread.currentThread().interrupt();
        }
    }
}
