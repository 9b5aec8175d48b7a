package gangline.yarn;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;

/**
 * The master's dealings with HDFS: copying the coordinator's replication log there, and heeding
 * `kill` and the client's answers.
 */
final class Recorder {
    static final File LOG = new File("new.tape");

    private static final long PAUSE_MS = 100, KILL_LOOK_MS = 500, RETRY_MS = 5000;
    private static final long LEASE_TIMEOUT_MS = 30_000, LONGEST_RETRY_MS = 120_000;
    private static final int PARTS_OF_A_MASTER = 1000;

    private final Configuration conf;
    private final String place, application, run;
    private final Semaphore ending = new Semaphore(0);
    private final int firstPart;
    private Home home;
    private int killsSeen;

    Recorder(Configuration conf, String place, String application, int attempt, String run) {
        this.conf = conf;
        this.place = place;
        this.application = application;
        this.run = run;
        firstPart = attempt * PARTS_OF_A_MASTER;
    }

    Home home() throws IOException {
        if (home == null)
            home = new Home(conf, new Path(place));
        return home;
    }

    private static void close(DistributedFileSystem fs, Path file) throws IOException {
        long deadline = System.currentTimeMillis() + LEASE_TIMEOUT_MS;
        fs.recoverLease(file);
        while (!fs.isFileClosed(file) && System.currentTimeMillis() < deadline)
            LockSupport.parkNanos(PAUSE_MS * 1_000_000);
    }

    /** Fetches what earlier masters recorded, and shuts out any that is still writing. */
    List<String> fetchEarlier() throws IOException {
        List<String> names = new ArrayList<>();
        for (Map.Entry<Integer, Path> log :
            home().logParts(application, run).tailMap(1).entrySet()) {
            if (home.fs instanceof DistributedFileSystem)
                close((DistributedFileSystem) home.fs, log.getValue());
            File copy = new File(log.getKey() + ".tape");
            try (InputStream in = home.fs.open(log.getValue())) {
                Files.copy(in, copy.toPath());
            }
            names.add(copy.getName());
        }
        return names;
    }

    private void heedKill(Line coordinator) {
        try {
            for (int level = 2; level > killsSeen; level--) {
                if (home.fs.exists(home.killRequest(application, run, level == 2))) {
                    killsSeen = level;
                    coordinator.post(Line.message("kill").put("at_once", level == 2));
                }
            }
        } catch (IOException outage) {
            System.err.println("cannot look for a request to kill: " + Refusal.explain(outage));
        }
    }

    private void takeAnswers(Line coordinator) {
        try {
            for (FileStatus file : home.list(home.answers(application, run))) {
                if (file.getPath().getName().startsWith("."))
                    continue;
                byte[] text = new byte[(int) file.getLen()];
                try (FSDataInputStream in = home.fs.open(file.getPath())) {
                    in.readFully(text);
                }
                coordinator.post(
                    Line.message("answer").put("line", new String(text, StandardCharsets.UTF_8)));
                home.fs.delete(file.getPath(), false);
            }
        } catch (IOException outage) {
            System.err.println("cannot look for the client's answers: " + Refusal.explain(outage));
        }
    }

    /** An erasure-coded file would show nothing until it is closed. */
    private FSDataOutputStream create(Path file) throws IOException {
        return home.fs instanceof DistributedFileSystem
            ? ((DistributedFileSystem) home.fs).createFile(file).replicate().build()
            : home.fs.create(file, false);
    }

    private void copy(Line coordinator) throws IOException, InterruptedException {
        int part = home().logParts(application, run).lastKey() + 1;
        if (part >= firstPart + PARTS_OF_A_MASTER)
            return; // another master has taken over
        part = Math.max(part, firstPart);
        byte[] buffer = new byte[1 << 20];
        try (InputStream in = new FileInputStream(LOG);
            FSDataOutputStream out = create(home.logPart(application, run, part))) {
            long looked = 0;
            for (boolean isLast = false; !isLast;) {
                isLast = ending.tryAcquire(PAUSE_MS, TimeUnit.MILLISECONDS);
                if (isLast)
                    ending.release();
                long before = out.getPos();
                for (int size; (size = in.read(buffer)) > 0;) out.write(buffer, 0, size);
                if (out.getPos() > before)
                    out.hflush();
                if (System.currentTimeMillis() - looked > KILL_LOOK_MS) {
                    heedKill(coordinator);
                    takeAnswers(coordinator);
                    looked = System.currentTimeMillis();
                }
            }
        }
    }

    /**
     * After a failure it writes all again as a new part, which does no harm; see replication_log.h.
     * The job goes on meanwhile, even if that is for good, as when its tokens have ended.
     */
    void run(Line coordinator) {
        for (long pause = RETRY_MS;; pause = Math.min(2 * pause, LONGEST_RETRY_MS)) {
            try {
                try {
                    copy(coordinator);
                    return;
                } catch (IOException | RuntimeException failure) {
                    failure.printStackTrace();
                }
                if (ending.availablePermits() > 0)
                    Thread.sleep(RETRY_MS);
                else if (ending.tryAcquire(pause, TimeUnit.MILLISECONDS))
                    ending.release();
            } catch (InterruptedException stopped) {
                return;
            }
        }
    }

    /** Tells it that the replication log is whole. */
    void end() {
        ending.release();
    }
}
