#include "spec/random_search.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A range whose width is less than this share of its ends has few numbers of six digits. */
static const double NARROWEST_ROUNDED = 1e-4;

/* SplitMix64. Resuming depends on a seed giving the same draws in every release. */
static double draw_fraction(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return ldexp((double)((bits ^ bits >> 31) >> 11), -53);
}

static double round_to(double value, int digits)
{
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, value);
    return strtod(text, NULL);
}

static double round_within(double value, double low, double high)
{
    bool is_narrow = high - low < NARROWEST_ROUNDED * fmax(fabs(low), fabs(high));
    double rounded = round_to(value, GANG_DRAW_DIGITS);
    if (is_narrow || rounded < low || rounded > high)
        rounded = round_to(value, GANG_DRAW_MOST_DIGITS);
    return fmin(fmax(rounded, low), high);
}

double gang_random_search_draw(uint64_t *state, double low, double high, bool is_log, bool is_whole)
{
    double fraction = draw_fraction(state);
    /* Whole numbers are rounded down, so `high` needs the stretch up to the next one. */
    double end = is_whole ? high + 1 : high;
    double value = is_log ? low * pow(end / low, fraction) : low + (end - low) * fraction;
    if (is_whole)
        return fmin(floor(value), high);
    return round_within(value, low, high);
}
