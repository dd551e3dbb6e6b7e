"""A day-ahead backtest as mlforecast's users write it. Prints the MAPE and the seconds of `cross_validation`.

Arguments: load file, weather file, country, first day, last day.
"""

import sys
import time

import holidays
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean

load_file, weather_file, country, first_day, last_day = sys.argv[1:]
load = pd.read_parquet(load_file).set_index("timestamp")["load"]
weather = pd.read_parquet(weather_file)
weather = weather.set_index(pd.to_datetime(weather.pop(weather.columns[0]))).ffill()
step = load.index[1] - load.index[0]
per_day = pd.Timedelta(days=1) // step
stamps = pd.date_range(weather.index[0], pd.Timestamp(last_day) + pd.Timedelta(days=1), freq=step, inclusive="left")
days_off = holidays.country_holidays(country, years=set(stamps.year))

table = weather.reindex(stamps, method="ffill").assign(
    y=load.reindex(stamps).interpolate(),
    holiday=pd.Index(stamps.date).isin(list(days_off)).astype(int),
    minute_of_day=stamps.hour * 60 + stamps.minute,
    ds=stamps,
    unique_id="load",
)
forecaster = MLForecast(
    LGBMRegressor(n_estimators=500, learning_rate=0.05, verbose=-1),
    freq=pd.tseries.frequencies.to_offset(step),
    lags=[per_day, 2 * per_day, 7 * per_day],
    lag_transforms={per_day: [RollingMean(per_day)]},
    date_features=["dayofweek", "dayofyear"],
)
days = (pd.Timestamp(last_day) - pd.Timestamp(first_day)).days + 1
started = time.perf_counter()
tested = forecaster.cross_validation(
    table.reset_index(drop=True), n_windows=days, h=per_day, step_size=per_day, refit=91, static_features=[]
)
seconds = time.perf_counter() - started
print(100 * ((tested["LGBMRegressor"] - tested["y"]) / tested["y"]).abs().mean(), seconds)
