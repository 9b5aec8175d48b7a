import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.util.concurrent.ForkJoinPool;
import java.util.stream.LongStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * Reads a file with Hadoop's own client and prints how many bytes that was, once for each line of
 * input, which gives the number of threads. It stays up, so that its start is not timed.
 */
public final class ReadHdfs
{
    private static long read(FileSystem fs, Path path, long begin, long end)
    {
        byte[] buffer = new byte[256 << 10];
        try (FSDataInputStream in = fs.open(path)) {
            in.seek(begin);
            long at = begin;
            while (at < end) {
                at += in.read(buffer, 0, (int)Math.min(buffer.length, end - at));
            }
            return at - begin;
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public static void main(String[] arguments) throws Exception
    {
        Path path = new Path(arguments[0]);
        FileSystem fs = path.getFileSystem(new Configuration());
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = orders.readLine()) != null;) {
            int threads = Integer.parseInt(line);
            long size = fs.getFileStatus(path).getLen();
            LongStream parts =
                LongStream.range(0, threads)
                    .parallel()
                    .map(i -> read(fs, path, size * i / threads, size * (i + 1) / threads));
            ForkJoinPool pool = new ForkJoinPool(threads);
            System.out.println(pool.submit(parts::sum).get());
            pool.shutdown();
        }
    }
}
