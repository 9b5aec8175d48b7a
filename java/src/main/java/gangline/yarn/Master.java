package gangline.yarn;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterResponse;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;

/**
 * The application master. It starts the coordinator, and is the engine at the other end of its
 * bridge; see src/engine/bridge.c. If anything fails here, it exits, and YARN may start another.
 */
public final class Master {
    private static final long QUICK_MS = 50, SLOW_MS = 500, QUICK_FOR_MS = 10_000;
    private static final String OUTPUTS = "run/outputs"; // see src/cli/coordinate.c

    private final YarnConfiguration conf = new YarnConfiguration();
    private final JsonNode plan = Line.JSON.readTree(new File(Launch.PLAN));
    private final ApplicationAttemptId attempt =
        ContainerId.fromString(System.getenv("CONTAINER_ID")).getApplicationAttemptId();
    private final String application = attempt.getApplicationId().toString();
    private final Recorder recorder = new Recorder(conf, plan.path("home").asText(), application,
        attempt.getAttemptId(), plan.path("run").asText());
    private final AMRMClient<AMRMClient.ContainerRequest> manager = AMRMClient.createAMRMClient();
    private final Store store = Store.of(conf, plan.at("/job/store").asText());
    private final Outputs outputs =
        new Outputs(recorder.home(), store, application, plan.path("run").asText());
    // One thread, so that a removal cannot overtake a later "put" of the same content.
    private final ExecutorService storing = Executors.newSingleThreadExecutor();
    private final Line coordinator;

    private Master() throws IOException {
        List<String> command = new ArrayList<>(Arrays.asList(Launch.INSTALLED + "/bin/gangline",
            "coordinate", "--plan=" + Launch.PLAN, "--log=" + Recorder.LOG, Launch.FIRST_LOG));
        if (new File(Launch.PAYLOAD).exists())
            command.add("--payload=" + Launch.PAYLOAD);
        if (attempt.getAttemptId() > 1) {
            command.addAll(recorder.fetchEarlier());
            outputs.fetchAll(new File(OUTPUTS));
        }
        Recorder.LOG.createNewFile();
        Process process =
            new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        coordinator = new Line(process.getInputStream(), process.getOutputStream());
    }

    private Slots register() throws IOException, YarnException {
        manager.init(conf);
        manager.start();
        String host = System.getenv("NM_HOST");
        RegisterApplicationMasterResponse registered =
            manager.registerApplicationMaster(host, -1, Tracking.url(conf));
        ResourceUtils.reinitializeResources(registered.getResourceTypes());
        conf.setInt(YarnConfiguration.CLIENT_NM_CONNECT_MAX_WAIT_MS, 20_000);
        conf.setInt(YarnConfiguration.CLIENT_NM_CONNECT_RETRY_INTERVAL_MS, 2000);
        NMClient nodes = NMClient.createNMClient();
        nodes.init(conf);
        nodes.start();
        return new Slots(
            plan, coordinator, manager, nodes, registered.getContainersFromPreviousAttempts());
    }

    private void obey(JsonNode order, Slots slots) throws IOException {
        switch (Line.typeOf(order)) {
            case "start":
                slots.start(order);
                break;
            case "stop":
                slots.stop(order.path("slot").asInt(), order.path("failure").textValue());
                break;
            case "take_over":
                slots.takeOver(order.path("slots"));
                break;
            case "put":
                storing.execute(() -> coordinator.post(outputs.put(order)));
                break;
            case "answer":
            case "stored":
                coordinator.send(order);
                break;
            case "remove":
                storing.execute(() -> outputs.remove(order.path("digest").asText()));
                break;
            case "kill":
                coordinator.send(Line.message("cancelled")
                        .put("reason", "by `gangline kill`")
                        .put("at_once", order.path("at_once").asBoolean()));
                break;
            case "fault":
                coordinator.send(
                    Line.message("broke").put("reason", order.path("reason").asText()));
                break;
            default:
                throw new IOException("the coordinator has died");
        }
    }

    /** Returns the coordinator's last word. */
    private JsonNode serve(Slots slots) throws IOException, InterruptedException, YarnException {
        boolean isBroken = false;
        for (long lastOrder = 0;;) {
            boolean isBusy = System.currentTimeMillis() - lastOrder < QUICK_FOR_MS;
            for (JsonNode order = coordinator.take(isBusy ? QUICK_MS : SLOW_MS); order != null;
                order = coordinator.take(0)) {
                if (Line.typeOf(order).equals("over"))
                    return order;
                lastOrder = System.currentTimeMillis();
                if (!isBroken || Line.typeOf(order).equals("closed"))
                    obey(order, slots);
                isBroken = isBroken || Line.typeOf(order).equals("fault");
            }
            try {
                if (!isBroken)
                    slots.heartbeat();
            } catch (InvalidResourceRequestException refusal) {
                coordinator.post(Line.message("fault").put(
                    "reason", "YARN refuses its containers: " + Refusal.explain(refusal)));
            }
        }
    }

    private void run() throws IOException, InterruptedException, YarnException {
        Slots slots = register();
        Thread recording = Line.inBackground("recorder", () -> recorder.run(coordinator));
        Tracking tracking = new Tracking(application, plan.at("/job/sweep/trials").size());
        Line.inBackground("tracking", tracking::keepFresh);
        String fault = store == null ? null : store.findFault(plan.path("run").asText());
        if (fault != null)
            coordinator.post(Line.message("fault").put("reason", fault));
        JsonNode ending = serve(slots);
        recorder.end();
        tracking.write();
        storing.shutdown();
        storing.awaitTermination(2, TimeUnit.MINUTES);
        recording.join(TimeUnit.MINUTES.toMillis(2));
        String state = ending.path("state").asText().toUpperCase(Locale.ROOT);
        manager.unregisterApplicationMaster(FinalApplicationStatus.valueOf(state),
            ending.path("reason").asText(), Tracking.url(conf));
        recorder.home().fs.delete(recorder.home().staging(application), true);
    }

    public static void main(String[] arguments) {
        try {
            new Master().run();
            System.exit(0);
        } catch (Exception | LinkageError failure) {
            failure.printStackTrace();
            System.err.println("gangline: " + Refusal.explain(failure));
            System.exit(1);
        }
    }
}
