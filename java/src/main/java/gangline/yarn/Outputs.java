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
import org.apache.hadoop.fs.FSError;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.protocol.QuotaExceededException;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.token.SecretManager;

/** The content of a run's output files in its store, by digest; see src/journal/outputs.h. */
final class Outputs {
    static final String DRAFT = ".draft-";
    private static final long RETRY_MS = 5000, OUTAGE_MS = 45 * 60_000; // the agent waits an hour

    private final FileSystem fs;
    private final Path folder;

    /** `store` is the one that the job names, or null. */
    Outputs(Home home, Store store, String application, String run) {
        fs = store == null ? home.fs : store.fs;
        folder = store == null ? home.outputs(application, run) : store.outputs(run);
    }

    private void put(File source, String digest) throws IOException {
        Path draft = new Path(folder, DRAFT + UUID.randomUUID());
        Path target = new Path(folder, digest);
        try {
            try (OutputStream out = fs.create(draft)) {
                Files.copy(source.toPath(), out);
            }
            if (!fs.rename(draft, target) && !fs.exists(target))
                throw new IOException("cannot rename " + draft);
        } finally {
            fs.delete(draft, false);
        }
    }

    private void putThroughOutage(File source, String digest)
        throws IOException, InterruptedException {
        for (long deadline = System.currentTimeMillis() + OUTAGE_MS;; Thread.sleep(RETRY_MS)) {
            try {
                put(source, digest);
                return;
            } catch (IOException failure) {
                if (isLasting(failure) || fs.getUri().getScheme().equals("file")
                    || System.currentTimeMillis() > deadline)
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
        } catch (IOException | InterruptedException | RuntimeException | FSError failure) {
            answer.put("refusal", folder + ": " + Refusal.explain(failure));
        }
        return answer;
    }

    /** What cannot be removed now goes with the run. */
    void remove(String digest) {
        try {
            fs.delete(new Path(folder, digest), false);
        } catch (IOException outage) {
            System.err.println("cannot remove an old output: " + Refusal.explain(outage));
        }
    }

    void fetch(String digest, File into) throws IOException {
        Files.createDirectories(into.toPath());
        File draft = new File(into, DRAFT + UUID.randomUUID());
        try (InputStream in = fs.open(new Path(folder, digest))) {
            Files.copy(in, draft.toPath());
            Files.move(
                draft.toPath(), new File(into, digest).toPath(), StandardCopyOption.ATOMIC_MOVE);
        } finally {
            Files.deleteIfExists(draft.toPath());
        }
    }

    void fetchAll(File into) throws IOException {
        if (!fs.exists(folder))
            return;
        for (FileStatus file : fs.listStatus(folder))
            if (!file.getPath().getName().startsWith(DRAFT))
                fetch(file.getPath().getName(), into);
    }
}
