"""Oracle's two scheduling packages, call for call, on top of a `Scheduler` or a `Client`."""

from asched.oracle.dbms_job import DbmsJob, JobRunning, UserJob
from asched.oracle.dbms_scheduler import DbmsScheduler

__all__ = ["DbmsJob", "DbmsScheduler", "JobRunning", "UserJob"]
