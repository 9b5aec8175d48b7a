/* Reading chosen features of a tf.train.Example or a tf.train.SequenceExample. */
#pragma once

#include "data/dataset.h"

/* What the TFRecord format keeps in a dataset. */
struct gang_tfrecord {
    bool has_features;       /* its records are parsed as Examples, and not given as bytes */
    bool has_usual_features; /* which the quick way of parsing can take */
};

static inline struct gang_tfrecord *gang_tfrecord(const struct gang_dataset *dataset)
{
    return (void *)dataset->format_state;
}

int gang_example_learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                       struct gang_error *error);

/* Adds to each lane. After a failure, some may have been added to. */
int gang_example_parse(struct gang_parse *parse, struct gang_slice record);
