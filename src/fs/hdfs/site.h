/* Hadoop's settings: core-site.xml and hdfs-site.xml, and a Router's hdfs-rbf-site.xml. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* $HADOOP_CONF_DIR, else $HADOOP_HOME/etc/hadoop, else /etc/hadoop/conf. A new string, or NULL. */
char *gang_site_folder(void);

/* A new object of strings, or NULL. Files that are not there add nothing. */
json_t *gang_site_read(const char *folder, struct gang_error *error);

/* The value of the key with this name, or NULL if it is missing or empty. */
const char *gang_site_get(const json_t *site, const char *format, ...) GANG_PRINTF(2, 3);

/* Whether the key has this value, in any letter case. */
bool gang_site_says(const json_t *site, const char *key, const char *value);

/* fs.defaultFS, under that name or its old one; or "". */
const char *gang_site_default_fs(const json_t *site);

/* The user that this process runs as, to Hadoop. A new string, or NULL. */
char *gang_site_user(void);
