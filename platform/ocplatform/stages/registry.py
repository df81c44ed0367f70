"""The stages that a job file may name. Each is imported only when a job uses it."""

STAGES = {
    "generate": "ocplatform.stages.generate:GenerateStage",
    "ingest": "ocplatform.stages.ingest:IngestStage",
    "label": "ocplatform.stages.label:LabelStage",
    "films": "ocplatform.stages.films:FilmsStage",
    "dimers": "ocplatform.stages.dimers:DimersStage",
    "couple": "ocplatform.stages.couple:CoupleStage",
    "mobility": "ocplatform.stages.mobility:MobilityStage",
    "features": "ocplatform.stages.features:FeaturesStage",
    "pretrain": "ocplatform.stages.pretrain:PretrainStage",
    "finetune": "ocplatform.stages.finetune:FinetuneStage",
    "tune": "ocplatform.stages.tune:TuneStage",
    "screen": "ocplatform.stages.screen:ScreenStage",
    "shortlist": "ocplatform.stages.shortlist:ShortlistStage",
    "design": "ocplatform.stages.design:DesignStage",
    "report": "ocplatform.stages.report:ReportStage",
}
