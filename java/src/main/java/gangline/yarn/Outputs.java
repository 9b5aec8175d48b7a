package gangline.yarn;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.StandardCopyOption;
import java.util.UUID;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.protocol.QuotaExceededException;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.token.SecretManager;

/** The content of a run's output files on HDFS, by digest; see src/journal/outputs.h. */
final class Outputs {
    private static final String DRAFT = ".draft-";
    private static final long RETRY_MS = 5000, OUTAGE_MS = 45 * 60_000; // the agent waits an hour

    private final Home home;
    private final Path folder;

    Outputs(Home home, String application, String run) {
        this.home = home;
        folder = home.outputs(application, run);
    }

    private void put(File source, String digest) throws IOException {
        Path draft = new Path(folder, DRAFT + UUID.randomUUID());
        Path target = new Path(folder, digest);
        try {
            try (OutputStream out = home.fs.create(draft)) {
                Files.copy(source.toPath(), out);
            }
            if (!home.fs.rename(draft, target) && !home.fs.exists(target))
                throw new IOException("cannot rename " + draft);
        } finally {
            home.fs.delete(draft, false);
        }
    }

    private void putThroughOutage(File source, String digest)
        throws IOException, InterruptedException {
        for (long deadline = System.currentTimeMillis() + OUTAGE_MS;; Thread.sleep(RETRY_MS)) {
            try {
                put(source, digest);
                return;
            } catch (IOException failure) {
                if (isLasting(failure) || System.currentTimeMillis() > deadline)
                    throw failure;
                System.err.println("cannot store an output yet: " + Refusal.explain(failure));
            }
        }
    }

    private static boolean isLasting(IOException failure) {
        IOException cause = failure instanceof RemoteException
            ? ((RemoteException) failure).unwrapRemoteException()
            : failure;
        return cause instanceof QuotaExceededException || cause instanceof AccessControlException
            || cause instanceof SecretManager.InvalidToken || cause instanceof NoSuchFileException;
    }

    /** Obeys the coordinator's "put", and gives the answer; see bridge_messages.def. */
    JsonNode put(JsonNode order) {
        String digest = order.path("digest").asText();
        ObjectNode answer = Line.message("stored").put("digest", digest);
        try {
            putThroughOutage(new File(order.path("file").asText()), digest);
        } catch (IOException | InterruptedException | RuntimeException failure) {
            answer.put("refusal", folder + ": " + Refusal.explain(failure));
        }
        return answer;
    }

    /** What cannot be removed now goes with the run. */
    void remove(String digest) {
        try {
            home.fs.delete(new Path(folder, digest), false);
        } catch (IOException outage) {
            System.err.println("cannot remove an old output: " + Refusal.explain(outage));
        }
    }

    void fetch(String digest, File into) throws IOException {
        Files.createDirectories(into.toPath());
        File draft = new File(into, DRAFT + UUID.randomUUID());
        try (InputStream in = home.fs.open(new Path(folder, digest))) {
            Files.copy(in, draft.toPath());
            Files.move(
                draft.toPath(), new File(into, digest).toPath(), StandardCopyOption.ATOMIC_MOVE);
        } finally {
            Files.deleteIfExists(draft.toPath());
        }
    }

    void fetchAll(File into) throws IOException {
        for (FileStatus file : home.list(folder))
            if (!file.getPath().getName().startsWith(DRAFT))
                fetch(file.getPath().getName(), into);
    }
}
