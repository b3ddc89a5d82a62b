/* Device addresses that come as integers or in memory, where no type says what lies behind them. */
#pragma once

#include "tune/data.h"

/* After data_begin. Fails if the kernel may write through one that leads to nothing that the tuning knows. */
kiln_status hidden_addresses_check(const struct data *data, const struct reach *reach);
