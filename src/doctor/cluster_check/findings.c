/* Comparing the probes' reports. */
#include "doctor/cluster_check/cluster_check.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/socket.h"
#include "doctor/rules.h"
#include "report/findings.h"
#include "report/table.h"

#include <string.h>

enum {
    SLOWNESS = 4,                /* times slower than the fastest link */
    SLOW_LINK = 60 * 1000 * 1000 /* bytes a second: half of a gigabit */
};

static const char *const link_fields[] = {"from", "bytes_per_second", "round_trip_seconds"};

/* What must be the same in every slot. */
static const struct likeness {
    const char *key, *noun, *code;
    bool is_serious;
    const char *fix;
} likenesses[] = {
#define SHIP_ONE "ship one environment to all, with `gangline pack` and --python, or with --image"
#define USE_LABELS                                                                                 \
    "keep a job to one kind of host, with \"labels\"; a gang goes at its slowest's pace"
    {"python", "Python", "version-mismatch", true, SHIP_ONE},
    {"tensorflow", "TensorFlow", "version-mismatch", true, SHIP_ONE},
    {"keras", "Keras", "version-mismatch", true, SHIP_ONE},
    {"torch", "PyTorch", "version-mismatch", false, SHIP_ONE},
    {"numpy", "NumPy", "version-mismatch", false, SHIP_ONE},
    {"vectors", "the set of vector instructions", "cpu-mismatch", false, USE_LABELS},
    {"gpu", "the GPU or its driver", "gpu-mismatch", false, USE_LABELS},
};

/* A value as text, or "" if it is missing. Borrowed from `out`. */
static const char *spell(const json_t *value, struct gang_buffer *out)
{
    gang_buffer_clear(out);
    gang_buffer_print(out, "%s", json_string_value(value) ?: "");
    for (size_t i = 0; i < json_array_size(value); i++)
        gang_buffer_print(out, "%s%s", i ? " " : "", gang_json_text_at(value, i));
    return gang_buffer_text(out);
}

/* Slots whose reports are equal make one entry. */
static void add_host(json_t *hosts, json_t *seen, const json_t *task)
{
    json_auto_t *host = json_pack("{ss ss}", "host", gang_json_text(task, "host"), "role",
                                  gang_json_text(task, "role"));
    json_object_update(host, json_object_get(task, "metrics"));
    for (size_t i = 0; i < GANG_COUNT(link_fields); i++)
        json_object_del(host, link_fields[i]);
    GANG_AUTO_BUFFER struct gang_buffer key = {0};
    gang_json_append(&key, host);
    if (!json_object_get(seen, gang_buffer_text(&key))) {
        json_object_set(seen, key.data, host);
        json_array_append(hosts, host);
    }
    json_t *entry = json_object_get(seen, key.data);
    json_object_set_new(entry, "slots", json_integer(gang_json_integer(entry, "slots") + 1));
}

static void add_link(json_t *links, const json_t *tasks, const json_t *receiver)
{
    json_t *report = json_object_get(receiver, "metrics");
    for (size_t i = 0; json_object_get(report, "bytes_per_second") && i < json_array_size(tasks);
         i++) {
        const json_t *sender = json_array_get(tasks, i);
        const char *from = gang_json_text(sender, "host"), *to = gang_json_text(receiver, "host");
        struct gang_label endpoint =
            gang_endpoint(gang_json_text(sender, "address"), gang_json_int_or(sender, "port", 0));
        if (gang_text_is(endpoint.text, gang_json_text(report, "from")) && !gang_text_is(from, to))
            json_array_append_new(
                links, json_pack("{ss ss sO sO}", "from", from, "to", to, "bytes_per_second",
                                 json_object_get(report, "bytes_per_second"), "round_trip_seconds",
                                 json_object_get(report, "round_trip_seconds")));
    }
}

static void compare(const json_t *hosts, const struct likeness *likeness, json_t *findings)
{
    json_auto_t *groups = json_object();
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    size_t i;
    const json_t *host, *names;
    json_array_foreach(hosts, i, host)
        if (!gang_text_is(gang_json_text(host, "role"), "tensorboard") &&
            (!gang_text_is(likeness->key, "gpu") || gang_json_integer(host, "gpus")))
            json_array_append_new(
                gang_json_list_within(groups, spell(json_object_get(host, likeness->key), &text)),
                json_sprintf("%s (%s)", gang_json_text(host, "host"),
                             gang_json_text(host, "role")));
    if (json_object_size(groups) < 2)
        return;
    json_t *finding = gang_finding_add(findings, likeness->code, likeness->is_serious,
                                       "%s differs between the slots", likeness->noun);
    const char *value;
    json_object_foreach(groups, value, names) {
        struct gang_list list = {0};
        for (i = 0; i < json_array_size(names); i++)
            gang_list_add(&list, "%s", gang_json_text_at(names, i));
        gang_finding_cite(finding, "%s on %s", *value ? value : "none", gang_list_text(&list));
    }
    gang_finding_fix(finding, "%s", likeness->fix);
}

static void check_needs(const json_t *hosts, json_t *findings)
{
    struct gang_list old = {0};
    bool has_framework = json_array_size(hosts) == 0;
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    size_t i;
    const json_t *host;
    json_array_foreach(hosts, i, host) {
        has_framework =
            has_framework || json_object_get(host, "tensorflow") || json_object_get(host, "torch");
        if (gang_text_is(gang_json_text(host, "machine"), "x86_64") &&
            !strstr(spell(json_object_get(host, "vectors"), &text), "avx"))
            gang_list_add(&old, "%s", gang_json_text(host, "host"));
    }
    if (old.count) {
        json_t *finding = gang_finding_add(
            findings, "no-avx", true, "TensorFlow's wheels will die of an illegal instruction");
        gang_finding_cite(finding, "there is no AVX on %s", gang_list_text(&old));
        gang_finding_fix(finding,
                         "have the virtual machines pass it through, or avoid those hosts");
    }
    if (!has_framework) {
        json_t *finding =
            gang_finding_add(findings, "no-framework", false, "no slot has TensorFlow or PyTorch");
        gang_finding_cite(finding, "the probes asked the Python that a task would find");
        gang_finding_fix(finding, SHIP_ONE);
    }
}

static double megabits(const json_t *link)
{
    return gang_json_number(link, "bytes_per_second") * 8 / 1e6;
}

static void check_links(const json_t *links, json_t *findings)
{
    int64_t fastest = 0;
    json_t *finding = NULL;
    size_t i;
    const json_t *link;
    json_array_foreach(links, i, link)
        fastest = GANG_MAX(fastest, gang_json_integer(link, "bytes_per_second"));
    json_array_foreach(links, i, link) {
        if (gang_json_integer(link, "bytes_per_second") >= GANG_MAX(fastest / SLOWNESS, SLOW_LINK))
            continue;
        finding = finding
                      ?: gang_finding_add(findings, "slow-link", false,
                                          "an all-reduce would be held up by a slow link");
        gang_finding_cite(finding, "%s to %s carries %.0f Mbit/s", gang_json_text(link, "from"),
                          gang_json_text(link, "to"), megabits(link));
        gang_finding_fix(finding, "check the interfaces' speeds, and what else uses them");
    }
}

static void check_outcome(const json_t *status, enum gang_cause cause, json_t *findings)
{
    const char *message = gang_json_text(status, "message");
    if (gang_text_is(gang_json_text(status, "state"), "succeeded"))
        return;
    bool is_cut_off = cause == GANG_CAUSE_UNREACHABLE;
    json_t *finding =
        gang_finding_add(findings, is_cut_off ? "unreachable" : "probe-failed", true, "%s",
                         is_cut_off ? "not all hosts can reach each other"
                                    : "the probes could not run, and nor would a job");
    gang_finding_cite(finding, "%s", message);
    gang_finding_fix(finding, "%s",
                     is_cut_off ? "open the routes and firewalls between the hosts, on all ports"
                                : "see `gangline status last`");
}

json_t *gang_cluster_check_judge(const json_t *status, enum gang_cause cause)
{
    json_t *hosts = json_array(), *links = json_array(), *findings = json_array();
    json_auto_t *seen = json_object();
    const json_t *task, *tasks = json_object_get(status, "tasks");
    size_t i;
    json_array_foreach(tasks, i, task) {
        if (json_object_size(json_object_get(task, "metrics")))
            add_host(hosts, seen, task);
        add_link(links, tasks, task);
    }
    check_outcome(status, cause, findings);
    for (i = 0; i < GANG_COUNT(likenesses); i++)
        compare(hosts, &likenesses[i], findings);
    check_needs(hosts, findings);
    check_links(links, findings);
    return json_pack("{ss ss so so so}", "id", gang_json_text(status, "id"), "engine",
                     gang_json_text(status, "engine"), "hosts", hosts, "links", links, "findings",
                     findings);
}

static void print_links(const json_t *links)
{
    struct gang_table table = {0};
    printf("\nEvery host reached every other.\n\n");
    gang_table_headings(&table, GANG_HEADINGS("FROM", "TO", "BANDWIDTH", "ROUND TRIP"));
    size_t i;
    const json_t *link;
    json_array_foreach(links, i, link) {
        gang_table_add(&table, "%s", gang_json_text(link, "from"));
        gang_table_add(&table, "%s", gang_json_text(link, "to"));
        gang_table_add(&table, "%.0f Mbit/s", megabits(link));
        gang_table_add(&table, "%.2f ms", 1000 * gang_json_number(link, "round_trip_seconds"));
    }
    gang_table_print(&table);
}

void gang_cluster_check_print(const json_t *check)
{
    static const char *const texts[] = {"gpu", "python", "tensorflow", "processor", "vectors"};
    struct gang_table table = {0};
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_table_headings(&table, GANG_HEADINGS("HOST", "SLOTS", "CPUS", "MEMORY", "GPUS", "GPU",
                                              "PYTHON", "TENSORFLOW", "PROCESSOR", "VECTORS"));
    size_t i;
    const json_t *host;
    json_array_foreach(json_object_get(check, "hosts"), i, host) {
        gang_table_add(&table, "%s", gang_json_text(host, "host"));
        gang_table_add(&table, "%d %s", gang_json_int_or(host, "slots", 0),
                       gang_json_text(host, "role"));
        gang_table_add_natural(&table, gang_json_integer(host, "cpus"));
        gang_table_add(&table, "%s", gang_size_label(gang_json_integer(host, "memory_bytes")).text);
        gang_table_add_natural(&table, gang_json_integer(host, "gpus"));
        for (size_t key = 0; key < GANG_COUNT(texts); key++)
            gang_table_add(&table, "%s", spell(json_object_get(host, texts[key]), &text));
    }
    gang_table_print(&table);
    if (json_array_size(json_object_get(check, "links")))
        print_links(json_object_get(check, "links"));
    gang_findings_print(json_object_get(check, "findings"));
}
