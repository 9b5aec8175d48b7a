/* Reaches a home that is a URL, through a store's helper that each process starts for itself. */
#pragma once

#include "journal/url_home.h"

extern const struct gang_home_client gang_store_home_client;
