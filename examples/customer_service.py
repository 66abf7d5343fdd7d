"""A FastAPI service in which each customer has a daily budget. Its model is scripted.

    uv run uvicorn examples.customer_service:app
    curl -N -X POST 'localhost:8000/customers/acme/jobs/1?question=Where+is+my+order'
    curl localhost:8000/customers/acme

Set GOVERNOR_STORE to share the budgets among workers, and to see them in `governor serve`.
A real service would also check who is asking.
"""

import asyncio
import os
from typing import Annotated

from fastapi import FastAPI, HTTPException, Query
from fastapi.responses import StreamingResponse

from governor import Budget, Governor, Step, Stopped

PLANS = {"acme": 0.50, "globex": 5.00}
FREE_PLAN = 0.10

governor = Governor(
    Budget(
        lambda run: PLANS.get(run.labels["customer"], FREE_PLAN),
        key=lambda run: f"customer {run.labels['customer']}",
        per="day",
        reserve=0.05,
    ),
    store=os.environ.get("GOVERNOR_STORE", "sqlite:///customers.db"),
    log="customers.jsonl",  # for: governor usage customers.jsonl --by customer
)
app = FastAPI()


@governor.step(observe=lambda reply: Step(text=reply, cost=0.05))
async def ask_model(question, part):
    await asyncio.sleep(0.05)
    return f"{part} of the answer to {question!r}\n"


@governor(
    run_id=lambda customer, job, *_: f"{customer}/{job}",
    labels=lambda customer, *_: {"customer": customer},
)
async def agent(customer, job, question, send):
    for part in ("The outline", "A draft", "A review", "The final text"):
        send(await ask_model(question, part))


@app.post("/customers/{customer}/jobs/{job}")
async def start_job(customer: str, job: str, question: str):
    if reason := await governor.check_start(labels={"customer": customer}):
        raise HTTPException(402, reason)

    async def stream():
        texts = asyncio.Queue()
        work = asyncio.create_task(agent(customer, job, question, texts.put_nowait))
        work.add_done_callback(lambda _: texts.put_nowait(None))
        try:
            while text := await texts.get():
                yield text
            await work
        except Stopped as stopped:
            yield f"Stopped: {stopped.outcome.reason}\n"
        finally:
            work.cancel()  # if the customer has left

    return StreamingResponse(stream(), media_type="text/plain")


@app.delete("/customers/{customer}/jobs/{job}")
async def cancel_job(customer: str, job: str):
    return {"known": await governor.kill(f"{customer}/{job}")}


@app.get("/customers/{customer}")
async def account(customer: str):
    return {
        "days": await governor.balances(key=f"customer {customer}"),
        "jobs": await governor.runs(20, labels={"customer": customer}),
    }


@app.put("/customers/{customer}/limit", status_code=204)
async def set_limit(customer: str, usd: Annotated[float, Query(ge=0, le=10_000)]):
    await governor.set_limit(f"customer {customer}", usd, per="day")
