/* Kubeflow's TFJob and PyTorchJob, read as their operator reads them. */
#pragma once

#include "spec/field.h"

/* Whether these documents are Kubernetes objects, of whatever kind. */
bool gang_kubeflow_is_manifest(const struct gang_node *documents);

int gang_kubeflow_read(struct gang_cursor *cursor, const struct gang_node *documents);

/* If `text` is not YAML because it is a template, this replaces the cursor's error. */
void gang_kubeflow_explain_syntax(const struct gang_cursor *cursor, const char *text);

/* For gang_job_resolve, when the engine is known. */
int gang_kubeflow_check_command(const struct gang_job *job, const struct gang_role *role,
                                struct gang_error *error);
void gang_kubeflow_warn(struct gang_job *job);
