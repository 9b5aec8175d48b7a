/* Reading chosen features of a tf.train.Example or a tf.train.SequenceExample. */
#pragma once

#include "data/dataset.h"

int gang_example_learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                       struct gang_error *error);

/* Adds to each lane. After a failure, some may have been added to. */
int gang_example_parse(struct gang_parse *parse, struct gang_slice record);
