package gangline.yarn;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * The job's "yarn" section, and where in the job each key was set. The executable has checked the
 * values, by the table in src/engine/yarn/engine.c.
 */
final class Settings {
    private static final long USUAL_MASTER_BYTES = 1L << 30;

    private final JsonNode section, places;

    Settings(JsonNode section, JsonNode places) {
        this.section = section;
        this.places = places;
    }

    static Iterable<Map.Entry<String, JsonNode>> entries(JsonNode object) {
        return object::fields;
    }

    String place(String key) {
        String section = key.startsWith("yarn.") ? place("yarn") : key;
        return places.path(key).asText(section);
    }

    String place(String role, String key) {
        String path = "roles." + role + "." + key;
        return places.path(path).asText(places.path(key).asText(path));
    }

    /** It is empty if it was not given. */
    String text(String key) {
        return section.path(key).asText();
    }

    List<String> list(String key) {
        List<String> items = new ArrayList<>();
        section.path(key).forEach(item -> items.add(item.asText()));
        return items;
    }

    long masterMebibytes() {
        long bytes = section.path("master_memory").asLong(USUAL_MASTER_BYTES);
        return (bytes + (1 << 20) - 1) >> 20;
    }
}
