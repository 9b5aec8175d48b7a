package gangline.yarn;

import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Our folder on the cluster's file system.
 *
 * <pre>
 * cache/DIGEST/NAME               what is shipped; the folder's time is that of its last use
 * staging/APPLICATION/            the job, with its variables, until the application has ended
 * runs/APPLICATION/RUN.PART.tape  the record; see src/journal/replication_log.h
 * runs/APPLICATION/RUN.outputs/   the content of the files that the tasks wrote
 * runs/APPLICATION/RUN.kill       asks the master to end the run; RUN.kill-now, with no grace
 * runs/APPLICATION/RUN.answers/   the client's lines for the coordinator, each until it is read
 * </pre>
 */
final class Home {
    private static final long CACHE_KEPT_MS = TimeUnit.DAYS.toMillis(30);

    final FileSystem fs;
    final Path root;
    private boolean isInSharedFolder;

    Home(Configuration conf, Path given) throws IOException {
        fs = given.getFileSystem(conf);
        root = fs.makeQualified(given);
    }

    /**
     * The user's home in a folder that they named. If others may use that folder too, each user has
     * one of their own in it, since they could otherwise read or replace each other's jobs.
     */
    static Home within(Configuration conf, Path given) throws IOException {
        Home whole = new Home(conf, given);
        String user = UserGroupInformation.getCurrentUser().getShortUserName();
        FileStatus nearest = whole.nearest(whole.root);
        if (!isShared(nearest, user) || whole.hasRunsOf(user))
            return whole;
        Home own = new Home(conf, new Path(whole.root, user));
        FileStatus found = own.nearest(own.root);
        boolean isAnothers = found.getPath().equals(own.root) && !found.getOwner().equals(user);
        if (isAnothers && own.fs instanceof DistributedFileSystem)
            throw new IOException(own.root + " belongs to " + found.getOwner()
                + ", who could replace your jobs; set GANGLINE_HDFS_HOME to another folder");
        own.isInSharedFolder = true;
        return own;
    }

    private static boolean isShared(FileStatus folder, String user) {
        FsPermission mode = folder.getPermission();
        return !folder.getOwner().equals(user) || mode.getGroupAction().implies(FsAction.WRITE)
            || mode.getOtherAction().implies(FsAction.WRITE);
    }

    private boolean hasRunsOf(String user) throws IOException {
        Path runs = new Path(root, "runs");
        FileStatus found = nearest(runs);
        return found.getPath().equals(runs) && found.getOwner().equals(user);
    }

    /** The status of a path, or else of the nearest folder above it that exists. */
    private FileStatus nearest(Path path) throws IOException {
        try {
            return fs.getFileStatus(path);
        } catch (FileNotFoundException absent) {
            if (path.isRoot())
                throw absent;
            return nearest(path.getParent());
        }
    }

    /** Makes any that are missing as open as the folder above them, so that others can get in. */
    private void makeShared(Path folder) throws IOException {
        if (folder.isRoot() || fs.exists(folder))
            return;
        makeShared(folder.getParent());
        FsPermission mode = fs.getFileStatus(folder.getParent()).getPermission();
        fs.mkdirs(folder, mode);
        if (fs.getFileStatus(folder).getOwner().equals(
                UserGroupInformation.getCurrentUser().getShortUserName()))
            fs.setPermission(folder, mode); // past the umask
    }

    Path staging() {
        return new Path(root, "staging");
    }

    Path staging(String application) {
        return new Path(staging(), application);
    }

    Path runs(String application) {
        return new Path(root, "runs/" + application);
    }

    Path logPart(String application, String run, int part) {
        return new Path(runs(application), run + "." + part + ".tape");
    }

    Path outputs(String application, String run) {
        return new Path(runs(application), run + ".outputs");
    }

    Path killRequest(String application, String run, boolean atOnce) {
        return new Path(runs(application), run + (atOnce ? ".kill-now" : ".kill"));
    }

    Path answers(String application, String run) {
        return new Path(runs(application), run + ".answers");
    }

    void makePrivate(Path folder) throws IOException {
        if (isInSharedFolder)
            makeShared(root.getParent());
        else if (!root.isRoot())
            fs.mkdirs(root.getParent()); // or a missing /user would be made private too
        fs.mkdirs(folder, new FsPermission((short) 0700));
    }

    FileStatus[] list(Path folder) throws IOException {
        try {
            return fs.listStatus(folder);
        } catch (FileNotFoundException none) {
            return new FileStatus[0];
        }
    }

    /** A run's replication log, by part. */
    TreeMap<Integer, Path> logParts(String application, String run) throws IOException {
        TreeMap<Integer, Path> parts = new TreeMap<>();
        for (FileStatus file : list(runs(application))) {
            String[] words = file.getPath().getName().split("\\.");
            if (words.length == 3 && words[0].equals(run) && words[2].equals("tape"))
                parts.put(Integer.valueOf(words[1]), file.getPath());
        }
        return parts;
    }

    /** Returns null if it is not there. The file's own time must stay, or nodes would fetch it. */
    FileStatus findCached(String digest, String name) throws IOException {
        Path folder = new Path(root, "cache/" + digest);
        try {
            FileStatus file = fs.getFileStatus(new Path(folder, name));
            fs.setTimes(folder, System.currentTimeMillis(), -1);
            return file;
        } catch (FileNotFoundException absent) {
            return null;
        }
    }

    /** If two clients do this at once, the first to finish stands. */
    FileStatus cache(File source, String digest, String name) throws IOException {
        Path folder = new Path(root, "cache/" + digest);
        Path draft = new Path(folder, "draft-" + UUID.randomUUID());
        makePrivate(folder);
        try {
            try (OutputStream out = fs.create(draft)) {
                Files.copy(source.toPath(), out);
            }
            fs.rename(draft, new Path(folder, name));
        } finally {
            fs.delete(draft, false);
        }
        return fs.getFileStatus(new Path(folder, name));
    }

    void dropUnusedCache() throws IOException {
        for (FileStatus folder : list(new Path(root, "cache")))
            if (folder.getModificationTime() < System.currentTimeMillis() - CACHE_KEPT_MS)
                fs.delete(folder.getPath(), true);
    }
}
