package gangline.yarn;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.HAUtil;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** The client's connections, set to fail in seconds where Hadoop's defaults take many minutes. */
final class Hadoop {
    private static final int TIMEOUT_SECONDS = 20;

    final YarnConfiguration conf;
    private YarnClient yarn;

    Hadoop() throws IOException {
        findHdpVersion();
        conf = new YarnConfiguration();
        conf.setInt(YarnConfiguration.RESOURCEMANAGER_CONNECT_MAX_WAIT_MS, 2000);
        conf.setInt(YarnConfiguration.RESOURCEMANAGER_CONNECT_RETRY_INTERVAL_MS, 500);
        conf.setInt(YarnConfiguration.CLIENT_FAILOVER_MAX_ATTEMPTS, 6);
        conf.setInt(YarnConfiguration.YARN_CLIENT_APPLICATION_CLIENT_PROTOCOL_POLL_INTERVAL_MS, 20);
        conf.setInt(
            YarnConfiguration.YARN_CLIENT_APPLICATION_CLIENT_PROTOCOL_POLL_TIMEOUT_MS, 120_000);
        conf.setBoolean(YarnConfiguration.TIMELINE_SERVICE_ENABLED, false);
        conf.setInt("ipc.client.connect.max.retries", 0);
        conf.setInt("ipc.client.connect.max.retries.on.timeouts", 0);
        conf.setInt("ipc.client.connect.timeout", 5000);
        conf.setInt("ipc.client.rpc-timeout.ms", 60000);
    }

    /** Site files of the Hortonworks kind name this, and not every launcher script sets it. */
    private static void findHdpVersion() throws IOException {
        String version = System.getProperty("hdp.version", System.getenv("HDP_VERSION"));
        File client = new File("/usr/hdp/current/hadoop-client");
        if (version == null && client.exists())
            version = client.getCanonicalFile().getParentFile().getName();
        if (version != null)
            System.setProperty("hdp.version", version);
    }

    private String managers() {
        List<String> addresses = new ArrayList<>();
        for (String id : HAUtil.getRMHAIds(conf))
            addresses.add(conf.get(YarnConfiguration.RM_ADDRESS + "." + id,
                conf.get(YarnConfiguration.RM_HOSTNAME + "." + id)));
        return HAUtil.isHAEnabled(conf) ? String.join(" or ", addresses)
                                        : conf.get(YarnConfiguration.RM_ADDRESS);
    }

    private YarnClient connect() throws Exception {
        // So that it knows the cluster's kinds of resource, though no file here lists them.
        conf.setBoolean(YarnConfiguration.YARN_CLIENT_LOAD_RESOURCETYPES_FROM_SERVER, true);
        YarnClient client = YarnClient.createYarnClient();
        client.init(conf);
        client.start();
        return client;
    }

    /** Nothing is sent to the default address, which is not the user's choice. */
    YarnClient yarn() throws Refusal, InterruptedException {
        if (yarn != null)
            return yarn;
        String advice = "HADOOP_CONF_DIR, now " + System.getenv("HADOOP_CONF_DIR");
        if (conf.getResource("yarn-site.xml") == null)
            throw new Refusal("Hadoop finds no yarn-site.xml; check %s", advice);
        try {
            yarn = start(this::connect).get(TIMEOUT_SECONDS, TimeUnit.SECONDS);
            return yarn;
        } catch (TimeoutException silence) {
            throw new Refusal("the ResourceManager at %s did not answer within %ds; check %s",
                managers(), TIMEOUT_SECONDS, advice);
        } catch (ExecutionException failure) {
            Throwable cause = failure;
            while (cause.getCause() != null) cause = cause.getCause();
            throw new Refusal("cannot reach the ResourceManager at %s: %s; check %s", managers(),
                Refusal.explain(cause), advice);
        }
    }

    static <T> FutureTask<T> start(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        Line.inBackground("task", task);
        return task;
    }

    Home home() throws IOException {
        String given = System.getenv("GANGLINE_HDFS_HOME");
        if (given == null || given.isEmpty())
            return new Home(conf, new Path(".gangline"));
        return Home.within(conf, new Path(given));
    }

    /** Where a run is, for later orders to name. */
    JsonNode describe(Home home) {
        return Line.JSON.createObjectNode()
            .put("home", home.root.toString())
            .put("cluster", managers());
    }

    /** Another cluster would not know the application, which would then pass for lost. */
    Home home(JsonNode order) throws IOException, Refusal {
        String cluster = order.path("place").path("cluster").asText();
        if (!cluster.equals(managers()))
            throw new Refusal(
                "it runs under the ResourceManager at %s, and HADOOP_CONF_DIR names %s", cluster,
                managers());
        return new Home(conf, new Path(order.path("place").path("home").asText()));
    }
}
