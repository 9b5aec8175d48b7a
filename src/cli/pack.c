/* gangline pack. What it packs is Python's, and so is the work; see
 * python/gangline/_client/pack.py. */
#include "base/memory.h"
#include "cli/command.h"
#include "host/install.h"

static int pack(const struct gang_arguments *arguments, struct gang_error *error)
{
    bool is_alone = gang_option_value(arguments, "--py-files") != NULL;
    if (is_alone && arguments->operand_count)
        return gang_fail(error, "--py-files packs Gangline alone, and takes no environment");
    const char *output = gang_option_value(arguments, "--output");
    GANG_AUTO_FREE char *python = gang_install_python(error);
    if (!python)
        return gang_fail(error, "pack needs Python with Gangline: %s", error->text);
    execl(python, python, "-c", GANG_PYTHON_RUNNING("gangline._client.pack"),
          is_alone ? "gangline" : "environment",
          arguments->operand_count ? arguments->operands[0] : "",
          output     ? output
          : is_alone ? "gangline.zip"
                     : "env.tar.gz",
          NULL);
    return gang_fail_errno(error, "cannot run %s", python);
}

static const struct gang_option options[] = {
    {"--output", "-o", "FILE", "env.tar.gz by default, or gangline.zip"},
    {"--py-files", .help = "pack only Gangline, as a zip for `spark-submit --py-files`"},
    {0},
};

const struct gang_subcommand gang_cli_pack = {
    .name = "pack",
    .usage = "[ENVIRONMENT] [-o FILE]",
    .summary = "Pack a venv or a conda environment, to run on other machines",
    .details =
        "ENVIRONMENT is its folder; by default, the one that is active. The archive holds the\n"
        "interpreter too, so the nodes need no Python.\n\n"
        "  gangline pack .venv -o env.tar.gz\n"
        "  gangline run --on yarn --python env.tar.gz -- python train.py",
    .options = {options},
    .most_operands = 1,
    .run = pack,
};
