"""A job's role, and a Lambda function that runs the bundle under it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from aws_cdk import Duration, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from infra.bundle import LAMBDA, Bundle
from infra.jobs import JOBS, SPARK, Job, buckets_of
from infra.messaging import JOB_MINUTES
from infra.names import BUCKETS, LAKE_FORMATION_ROLE, TABLES, ZONES, Names, arn
from infra.statements import KEY_USE, TABLE_READS, allow, deny, entitle, excuse, in_groups, use_key
from infra.storage import StorageStack

_READS = ["s3:GetObject", "s3:GetObjectVersion"]


def job_role(scope: Construct, job: Job, storage: StorageStack) -> iam.Role:
    role = iam.Role(
        scope,
        f"{job.name.title()}Role",
        role_name=storage.names.of(job.name),
        description=job.purpose,
        assumed_by=iam.ServicePrincipal(job.service),
    )
    entitle(role, *_on_objects(job, storage), *_on_state(job, storage))
    return role


def _on_objects(job: Job, storage: StorageStack) -> Iterator[iam.PolicyStatement]:
    names = storage.names
    if job.lists:
        yield allow(
            ["s3:ListBucket", "s3:ListBucketVersions"], [names.bucket_arn(name) for name in job.lists]
        )
    for zones, actions in [
        (job.reads, _READS),
        (job.writes, ["s3:PutObject", "s3:AbortMultipartUpload"]),
        (job.deletes, ["s3:DeleteObjectVersion"]),
    ]:
        if zones:
            yield allow(actions, [names.objects(*ZONES[zone]) for zone in zones])
    if "raw" in job.deletes:  # to report a file that Object Lock keeps
        yield allow(["s3:GetObjectRetention", "s3:GetObjectLegalHold"], [names.objects("raw")])
    touched = buckets_of(job.reads + job.writes)
    if "landing" in touched:
        yield use_key(storage.landing_key, "s3")
    if touched - {"landing"}:
        yield use_key(storage.lake_key, "s3")


def _on_state(job: Job, storage: StorageStack) -> Iterator[iam.PolicyStatement]:
    names, messaging = storage.names, storage.messaging
    yield allow([*TABLE_READS, "dynamodb:ConditionCheckItem"], [names.table_arn(t) for t in job.reads_tables])
    yield allow(
        ["dynamodb:PutItem", "dynamodb:BatchWriteItem"],
        [names.table_arn(table) for table in job.writes_tables],
        in_groups(*job.writes_groups) if job.writes_groups else None,
    )
    yield use_key(storage.lake_key, "dynamodb", *(["secretsmanager"] if job.secrets else []))
    if job.secrets:
        yield allow(
            ["secretsmanager:GetSecretValue"], [arn("secretsmanager", f"secret:{names.secret_prefix}*")]
        )
    if job.envelope_key:
        yield allow(KEY_USE, [storage.envelope_key.key_arn])
    if job.alerts:
        yield allow(["sns:Publish"], [messaging.topic.topic_arn])
        yield allow(KEY_USE, [messaging.alerts_key.key_arn])
    if job.invokes:
        yield allow(["lambda:InvokeFunction"], [names.function_arn(name) for name in job.invokes])


def describe(storage: StorageStack) -> dict[str, Any]:
    """The deployment as the functions and the command line see it: `maskgate.aws.deployment`."""
    names, messaging = storage.names, storage.messaging
    roles = {"ingest" if job.name == "masking" else job.name: names.role_arn(job.name) for job in JOBS}
    return {
        "format": 1,
        "env": names.env,
        "buckets": {name: names.bucket(name) for name in BUCKETS},
        "tables": {name: names.of(name) for name in TABLES},
        "secret_prefix": names.secret_prefix,
        "envelope_key": storage.envelope_key.key_arn,
        "database": names.database,
        "topic": messaging.topic.topic_arn,
        "queue": messaging.queue.queue_url,
        "functions": {name: names.of(name) for name in ("publish", "ingest", "scan", "erase")},
        "spark_job": names.of(SPARK.name) if storage.release.environment.spark_workers else "",
        "roles": {**roles, "lake_formation": names.role_arn(LAKE_FORMATION_ROLE)},
    }


def job_function(
    scope: Construct,
    name: str,
    *,
    handler: str,
    role: iam.Role,
    storage: StorageStack,
    bundle: Bundle,
    minutes: int = JOB_MINUTES,
    variables: Mapping[str, str] = {},
    **props: Any,
) -> lambda_.Function:
    log_group = logs.LogGroup(
        scope,
        f"{name.title()}Logs",
        log_group_name=f"/aws/lambda/{storage.names.of(name)}",
        retention=logs.RetentionDays.THREE_MONTHS,
        removal_policy=RemovalPolicy.DESTROY,
    )
    log_group.grant_write(role)
    deployment = Stack.of(scope).to_json_string(describe(storage))
    function = lambda_.Function(
        scope,
        f"{name.title()}Function",
        function_name=storage.names.of(name),
        runtime=lambda_.Runtime(f"python{LAMBDA.python}", lambda_.RuntimeFamily.PYTHON),
        architecture=lambda_.Architecture.ARM_64,
        code=lambda_.Code.from_asset(str(bundle.path), asset_hash=bundle.digest),
        handler=handler,
        role=role,
        timeout=Duration.minutes(minutes),
        # The command line uses the same allocator, so its memory figures apply here.
        environment={"MASKGATE_DEPLOYMENT": deployment, "ARROW_DEFAULT_MEMORY_POOL": "system", **variables},
        log_group=log_group,
        tracing=lambda_.Tracing.ACTIVE,
        **props,
    )
    excuse(function, "L1", "The bundle's wheels are built for this Python, so it changes only with them")
    excuse(role, "IAM5[Resource::*]", "The actions of X-Ray and Lake Formation take no resource")
    return function


def only_invoked_by(names: Names, function: str, callers: Sequence[str]) -> iam.PolicyStatement:
    unqualified = names.function_arn(function)
    return deny(
        "NobodyElseInvokes",
        ["lambda:InvokeFunction", "lambda:InvokeAsync"],
        [unqualified, f"{unqualified}:*"],
        but=callers,
        when={"Bool": {"aws:PrincipalIsAWSService": "false"}},
    )


def function_policy(function: lambda_.Function, *statements: iam.PolicyStatement) -> Construct:
    """A whole policy, as a permission cannot deny. The two kinds overwrite each other: add no permission."""
    return lambda_.CfnResourcePolicy(
        function,
        "Callers",
        resource_arn=function.function_arn,
        policy_document=iam.PolicyDocument(statements=list(statements)),
    )
