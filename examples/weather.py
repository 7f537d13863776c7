"""An async tool on an HTTP API, with `on_error`. WEATHER_URL replaces Open-Meteo's address."""

import os

import httpx
from pydantic import BaseModel, Field

from toolhub import ToolError, define_tool

URL = os.environ.get("WEATHER_URL", "https://api.open-meteo.com/v1/forecast")


class Place(BaseModel):
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)


class Weather(BaseModel):
    celsius: float
    wind_kmh: float


def explain(error: Exception, args: Place) -> Weather:
    if isinstance(error, httpx.HTTPError):
        raise ToolError("The weather service is unavailable. Try again later.") from error
    raise error


@define_tool(
    input=Place,
    read_only=True,
    parallel_safe=True,
    timeout=20,
    interim="Still waiting for the weather service.",
    interim_after=2,
    on_error=explain,
)
async def current_weather(args: Place) -> Weather:
    """Give the temperature and the wind at a place."""
    query = {**args.model_dump(), "current": "temperature_2m,wind_speed_10m"}
    async with httpx.AsyncClient(timeout=15) as client:
        response = await client.get(URL, params=query)
    current = response.raise_for_status().json()["current"]
    return Weather(celsius=current["temperature_2m"], wind_kmh=current["wind_speed_10m"])
