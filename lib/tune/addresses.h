/* Device addresses that come as integers, where no type says that memory lies behind them. */
#pragma once

#include "tune/data.h"

/* Fails if the kernel may write through one, and the tuning knows nothing of where they lead. */
kiln_status addresses_check_tables(const struct data *data);
kiln_status addresses_check_arguments(const struct data *data, const struct reach *reach);
