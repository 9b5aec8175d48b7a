package gangline.yarn;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.EOFException;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.api.records.ApplicationId;

/** Passes on a run's replication log as it grows, and how its application ends. */
final class Follower {
    private static final long QUICK_MS = 100, SLOW_MS = 1000, NOTE_MS = 15_000;
    private static final long KILL_TIMEOUT_MS = 30_000;
    private static final long OUTAGE_MS = TimeUnit.MINUTES.toMillis(15);

    private final Hadoop hadoop;
    private final Line line;
    private final Home home;
    private final JsonNode order;
    private final String application, run;
    private final ApplicationId id;
    private final byte[] buffer = new byte[1 << 20];
    private int part;
    private long offset;
    private boolean hasNoted;
    private long killTime; // or 0

    Follower(Hadoop hadoop, Line line, JsonNode order) throws IOException, Refusal {
        this.hadoop = hadoop;
        this.line = line;
        this.order = order;
        home = hadoop.home(order);
        application = order.path("id").asText();
        id = ApplicationId.fromString(application);
        run = order.path("run").asText();
        part = order.path("part").asInt();
        offset = order.path("offset").asLong();
    }

    /** A file that is being written shows its true length only to one who opens it anew. */
    private boolean sendNews() throws IOException {
        boolean hasNews = false;
        for (Map.Entry<Integer, Path> log :
            home.logParts(application, run).tailMap(part).entrySet()) {
            offset = log.getKey() == part ? offset : 0;
            part = log.getKey();
            try (FSDataInputStream in = home.fs.open(log.getValue())) {
                in.seek(offset);
                for (int size; (size = in.read(buffer)) > 0; offset += size, hasNews = true)
                    line.send(
                        Line.message("log").put("part", part).put("size", size), buffer, size);
            } catch (EOFException behind) {
                continue; // this copy has less than one that we read before
            }
        }
        return hasNews;
    }

    /** Our own master is asked, so that the tasks get their grace and the record its end. */
    private void kill(boolean atOnce) throws Exception {
        Report report = Report.of(hadoop.yarn(), id);
        if (report.isOver())
            return;
        if (!report.isOurs() || !hasBegun(report) || !askMaster(atOnce))
            hadoop.yarn().killApplication(id, "by `gangline kill`");
        killTime = killTime == 0 ? System.currentTimeMillis() + KILL_TIMEOUT_MS : killTime;
    }

    /** The log grows while tasks use their grace, and while their outputs are stored. */
    private void enforceKill(boolean hasNews) throws Exception {
        if (killTime != 0 && hasNews)
            killTime = System.currentTimeMillis() + KILL_TIMEOUT_MS;
        else if (killTime != 0 && System.currentTimeMillis() > killTime)
            hadoop.yarn().killApplication(id, "by `gangline kill`, which its master ignored");
    }

    private boolean askMaster(boolean atOnce) {
        try {
            home.fs.create(home.killRequest(application, run, atOnce)).close();
            return true;
        } catch (IOException unwritable) {
            return false;
        }
    }

    /** The master leaves a file alone until it is whole, and has lost the dot of its name. */
    private void passOnAnswer(String text) {
        Path file = new Path(home.answers(application, run), UUID.randomUUID().toString());
        Path draft = new Path(file.getParent(), "." + file.getName());
        try {
            try (OutputStream out = home.fs.create(draft)) {
                out.write(text.getBytes(StandardCharsets.UTF_8));
            }
            home.fs.rename(draft, file);
        } catch (IOException outage) {
            outage.printStackTrace(); // the coordinator asks again
        }
    }

    /** After a ResourceManager's restart, one that has long been running is said to wait. */
    private boolean hasBegun(Report report) {
        return part > 0 || report.hasMaster() || !report.isAtFirstAttempt();
    }

    /** Returns the ending of one that has waited too long, or null. */
    private JsonNode checkStart(Report report) throws Exception {
        long limit = order.path("start_ms").asLong();
        if (limit == 0 || hasBegun(report))
            return null;
        // Our own count includes the uploads, and YARN's is by another clock.
        long age =
            Math.min(System.currentTimeMillis() - order.path("made_ms").asLong(), report.ageMs());
        if (age > NOTE_MS && !hasNoted)
            line.note("waiting for YARN to start the master: " + report.diagnostics());
        hasNoted = hasNoted || age > NOTE_MS;
        if (age < limit)
            return null;
        String reason = "YARN did not start the master within " + limit / 1000
            + "s (timeouts.start): " + report.diagnostics();
        hadoop.yarn().killApplication(id, reason);
        return Report.ending("late", reason);
    }

    /** Returns the ending, or null while it goes on. */
    private JsonNode checkApplication() throws Exception {
        Report report = Report.of(hadoop.yarn(), id);
        JsonNode ending = report.isOver() ? report.ending() : checkStart(report);
        if (ending != null) {
            sendNews();
            home.fs.delete(home.staging(application), true);
        }
        return ending;
    }

    /** Returns "over"; or "caught_up", if it was not to wait. */
    JsonNode follow() throws Exception {
        boolean waits = order.path("waits").asBoolean();
        if (order.has("kill"))
            kill(order.path("kill").path("at_once").asBoolean());
        for (long pause = QUICK_MS, failingSince = 0;;) {
            try {
                boolean hasNews = sendNews();
                pause = hasNews ? QUICK_MS : Math.min(pause + QUICK_MS / 10, SLOW_MS);
                enforceKill(hasNews);
                JsonNode ending = checkApplication();
                if (ending != null || !waits)
                    return ending != null ? ending : Line.message("caught_up");
                failingSince = 0;
            } catch (IOException | Refusal outage) {
                if (failingSince == 0 && waits)
                    line.note("trying for up to 15m to reach the cluster again: "
                        + Refusal.explain(outage));
                failingSince = failingSince == 0 ? System.currentTimeMillis() : failingSince;
                if (!waits || System.currentTimeMillis() - failingSince > OUTAGE_MS)
                    throw outage;
                pause = SLOW_MS;
            }
            JsonNode message = line.take(pause);
            if (message == null)
                continue;
            if (Line.typeOf(message).equals("kill"))
                kill(message.path("at_once").asBoolean());
            else if (Line.typeOf(message).equals("answer"))
                passOnAnswer(message.path("line").asText());
            else
                System.exit(0);
        }
    }
}
