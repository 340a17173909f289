"""The fields of a job.conf, in both versions. `paddle_lite.protos` explains the notation."""

from paddle_lite.protos import message_classes

_ENUMS = {
    "Algorithm": "kUserAlg kBP kCD",
    "Phase": "kTrain kValidation kVal kTest",
    "UpdaterType": "kUser kSGD kNesterov kAdaGrad kRMSProp",
    "RateType": "kUserChange kFixed kStep kLinear kExponential kInverse kInverseT kFixedStep",
    "ParamType": "kParam kUser",
    "InitType": """kUserInit kConstant kGaussian kUniform kGaussianSqrtFanIn kUniformSqrtFanIn
        kUniformSqrtFanInOut""",
    "PoolType": "MAX AVE AVG",
    "LayerType": """kUserLayer kShardData kLMDBData kPrefetch kLabel kMnist kRGBImage kInnerProduct
        kConvolution kCConvolution kPooling kCPooling kLRN kReLU kSigmoid kTanh kSTanh kDropout kSoftmaxLoss
        kEuclideanLoss kRBMVis kRBMHid kConcate kSplit kSlice kBridgeSrc kBridgeDst""",
}

_MESSAGES = {
    "Job": """name:string! train_steps:int32! neuralnet:Net! train_one_batch:TrainOneBatch! updater:Updater!
        cluster:Cluster! disp_freq:int32 disp_after:int32 test_freq:int32 test_steps:int32 test_after:int32
        valid_freq:int32 valid_steps:int32 valid_after:int32 validate_freq:int32 validate_steps:int32
        validate_after:int32 checkpoint_freq:int32 checkpoint_after:int32 checkpoint_path:string[]
        reset_param_version:bool warmup_steps:int32 debug:bool num_openblas_threads:int32 resume:bool
        step:int32 id:int32""",
    "TrainOneBatch": "alg:Algorithm cd_conf:CD",
    "CD": "cd_k:int32=1 persistent:bool",  # persistent is our addition
    "Cluster": """workspace:string! nworker_groups:int32=1 nserver_groups:int32=1 nworkers_per_group:int32=1
        nservers_per_group:int32=1 nworkers_per_procs:int32 nservers_per_procs:int32
        server_worker_separate:bool start_port:int32 server_update:bool share_memory:bool bandwidth:int64
        poll_time:int32 sync_freq:int32""",
    "Updater": """type:UpdaterType! learning_rate:Rate! momentum:double weight_decay:double delta:double=1e-8
        rmsprop_conf:RMSProp""",
    "RMSProp": "rho:double!",
    "Rate": """type:RateType! base_lr:double=0.01 step_conf:Step linear_conf:Linear
        exponential_conf:Exponential inverse_conf:Inverse inverset_conf:InverseT fixedstep_conf:FixedStep""",
    "Step": "gamma:double! change_freq:int32!",
    "Linear": "change_freq:int32! final_lr:double!",
    "Exponential": "change_freq:int32!",
    "Inverse": "gamma:double! pow:double!",
    "InverseT": "final_lr:double!",
    "FixedStep": "step:int32[] step_lr:double[]",
    "Net": "layer:Layer[] partition_dim:int32",
    "Param": """name:string init:Init lr_scale:double=1 wd_scale:double=1 share_from:string type:ParamType
        id:int32 owner:int32 partition_dim:int32 shape:int32[]""",
    "Init": "type:InitType! value:double=1 mean:double std:double=1 low:double=-1 high:double=1",
    "Layer": """name:string! type:LayerType srclayers:string[] param:Param[] exclude:Phase[]
        partition_dim:int32 partition_id:int32 num_partitions:int32 sharddata_conf:Data lmdbdata_conf:Data
        mnist_conf:Mnist rgbimage_conf:RGBImage innerproduct_conf:InnerProduct convolution_conf:Convolution
        pooling_conf:Pooling lrn_conf:LRN relu_conf:ReLU tanh_conf:Tanh dropout_conf:Dropout
        softmaxloss_conf:SoftmaxLoss euclideanloss_conf:EuclideanLoss rbmhid_conf:RBMHid rbm_conf:RBM
        prefetch_conf:Prefetch concate_conf:Concate split_conf:Split slice_conf:Slice""",
    "Data": "path:string! batchsize:int32! random_skip:int32",
    "Mnist": """norm_a:double=1 norm_b:double kernel:int32 sigma:double alpha:double beta:double gamma:double
        resize:int32 elastic_freq:int32""",
    "RGBImage": "scale:double=1 cropsize:int32 mirror:bool meanfile:string",
    "InnerProduct": "num_output:int32! transpose:bool bias_term:bool=true",
    "Convolution": "num_filters:int32! kernel:int32! pad:int32 stride:int32=1 bias_term:bool=true",
    "Pooling": "kernel:int32! pool:PoolType pad:int32 stride:int32=1",
    "LRN": "local_size:int32=5 alpha:double=1 beta:double=0.75 knorm:double=1",
    "ReLU": "negative_slope:double",
    "Tanh": "outer_scale:double=1 inner_scale:double=1",
    "Dropout": "dropout_ratio:double=0.5",
    "SoftmaxLoss": "topk:int32=1 scale:double=1",
    "EuclideanLoss": "",
    "RBMHid": "hid_dim:int32 gaussian:bool bias_term:bool=true",
    "RBM": "hdim:int32! gaussian:bool bias_term:bool=true",
    "Prefetch": "sublayers:Layer[]",
    "Concate": "concate_dim:int32!",
    "Split": "num_splits:int32",
    "Slice": "slice_dim:int32!",
}

MESSAGES = message_classes(_MESSAGES, _ENUMS)
