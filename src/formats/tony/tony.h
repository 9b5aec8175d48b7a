/* TonY's job: its XML file, and its submitter's flags. See docs/tony.md. */
#pragma once

#include "formats/format.h"

extern const struct gang_format gang_tony_format;
extern const struct gang_option gang_tony_options[];
