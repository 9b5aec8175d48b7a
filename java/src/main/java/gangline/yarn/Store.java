package gangline.yarn;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.UUID;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.UnsupportedFileSystemException;
import org.apache.hadoop.fs.permission.FsPermission;

/** The store that a job names, laid out as src/store/helper.h says. */
final class Store {
    private static final String FORMAT_FILE = "format", FORMAT = "gangline store 1\n";

    final FileSystem fs;
    private final Path root;

    /** A path with no scheme is one that the nodes share, and is not on HDFS. */
    static Path pathOf(String store) {
        return store.startsWith("/") ? new Path("file", null, store) : new Path(store);
    }

    private Store(Configuration conf, String store) throws IOException {
        FileSystem found = pathOf(store).getFileSystem(conf);
        fs = found instanceof LocalFileSystem ? ((LocalFileSystem) found).getRaw() : found;
        root = fs.makeQualified(pathOf(store));
    }

    /** Null for "", which stands for the default. */
    static Store of(Configuration conf, String store) throws IOException {
        return store.isEmpty() ? null : new Store(conf, store);
    }

    /** The same, for a job that is yet to be submitted. `place` is where its store was set. */
    static Store check(Configuration conf, String store, String place) throws IOException, Refusal {
        if (store.isEmpty())
            return null;
        try {
            FileSystem.getFileSystemClass(pathOf(store).toUri().getScheme(), conf);
        } catch (UnsupportedFileSystemException | RuntimeException noDriver) {
            throw new Refusal("%s: the yarn engine cannot use %s, since Hadoop has no driver for "
                    + "it here; write hdfs:///PATH, a path that all nodes share, or a URL that "
                    + "`hadoop fs -ls` takes, such as s3a://",
                place, store);
        }
        return new Store(conf, store);
    }

    Path folder(String run) {
        return new Path(root, run);
    }

    Path outputs(String run) {
        return new Path(folder(run), "outputs");
    }

    /** Without Kerberos a master runs as YARN's user, so a shared folder keeps the store's mode. */
    void prepare(String run) throws IOException {
        fs.mkdirs(root);
        boolean isShared = fs.getUri().getScheme().equals("file");
        fs.mkdirs(folder(run), new FsPermission((short) 0700));
        if (isShared)
            fs.setPermission(folder(run), fs.getFileStatus(root).getPermission());
        try (OutputStream out = fs.create(new Path(folder(run), FORMAT_FILE))) {
            out.write(FORMAT.getBytes(StandardCharsets.UTF_8));
        }
    }

    /** For the master: why it cannot use what the client has prepared, or null. */
    String findFault(String run) {
        try {
            if (!fs.exists(new Path(folder(run), FORMAT_FILE)))
                return "the store " + root + " is not the same on " + System.getenv("NM_HOST")
                    + "; name a place that all nodes share, such as hdfs:///PATH";
            Path probe = new Path(outputs(run), Outputs.DRAFT + UUID.randomUUID());
            fs.create(probe).close();
            if (fs.getUri().getScheme().equals("file"))
                fs.setPermission(outputs(run), fs.getFileStatus(folder(run)).getPermission());
            fs.delete(probe, false);
            return null;
        } catch (IOException failure) {
            return "the master cannot write to the store " + root + ": " + Refusal.explain(failure);
        }
    }
}
