/* HDFS's table. */
#include "fs/hdfs/hdfs.h"

const struct gang_fs gang_hdfs = {
    .stat = gang_hdfs_stat,
    .list = gang_hdfs_list,
    .make_folder = gang_hdfs_make_folder,
    .remove = gang_hdfs_remove,
    .rename = gang_hdfs_rename,
    .measure = gang_hdfs_measure,
    .trash = gang_hdfs_trash,
    .open = gang_hdfs_open,
    .read = gang_hdfs_read,
    .locate = gang_hdfs_locate,
    .close = gang_hdfs_close,
    .create = gang_hdfs_create,
    .write = gang_hdfs_write,
    .store = gang_hdfs_store,
    .release = gang_hdfs_release,
};
