import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * Takes pairs of a path and a count. It adds that many lines of ten bytes to each file, with an
 * hflush after every hundred, says so, and holds the files open until its input ends.
 */
public class OpenFiles
{
    public static void main(String[] arguments) throws Exception
    {
        List<FSDataOutputStream> files = new ArrayList<>();
        for (int i = 0; i < arguments.length; i += 2) {
            Path path = new Path(arguments[i]);
            FileSystem fs = path.getFileSystem(new Configuration());
            FSDataOutputStream out = fs.exists(path) ? fs.append(path) : fs.create(path);
            out.hflush();
            int lines = Integer.parseInt(arguments[i + 1]);
            for (int line = 0; line < lines; line++) {
                out.writeBytes((100_000_000 + line) + "\n");
                if (line % 100 == 99 || line == lines - 1)
                    out.hflush();
            }
            files.add(out);
        }
        System.out.println("flushed");
        System.in.read();
        for (FSDataOutputStream out : files)
            out.close();
    }
}
