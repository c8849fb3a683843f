# The names of the GlobalParameters that Tensile and TensileLite know, by the type of their values.
boolean:
  [AsanBuild, AsmDebug, CEqualD, CSVExportWinner, CSVMergeSameProblemID, CheckASMCodeSize, CpuOnly,
   DisableAsmComments, DisableSTWaitCnt, DumpTensors, EmitMainloopTraceMarker, EnableMarker,
   ForceRedoBenchmarkProblems, ForceRedoLibraryClient, ForceRedoLibraryLogic, GenerateSourcesAndExit, HardwareMonitor,
   KeepBuildTmp, KernelTime, LazyLibraryLoading, LibraryUpdateComment, PinClocks, PreciseKernelTime,
   PrintCodeCommands, PrintWinnersOnly, PristineOnGPU, PythonProfile, SeparateArchitectures, ShowProgressBar,
   StinkyTofuEnableRemarks, TimingInstrumentation, UseEffLike, UseUserArgs, ValidationPrintValids]
integer:
  [BoundsCheck, ClientLogLevel, CpuThreads, DataInitSeed, DataInitTypeA, DataInitTypeAB, DataInitTypeAlpha,
   DataInitTypeB, DataInitTypeBeta, DataInitTypeBias, DataInitTypeC, DataInitTypeD, DataInitTypeE, DataInitTypeGate,
   DataInitTypeMXSA, DataInitTypeMXSB, DataInitTypeScaleA, DataInitTypeScaleAlphaVec, DataInitTypeScaleB,
   DataInitTypeScaleC, DataInitTypeScaleD, EnqueuesPerSync, ExitOnFails, IcacheRotateCopies, IcacheRotateSize,
   MXScaleFormat, MaxEnqueuesPerSync, MaxWorkspaceSize, MinFlopsPerSync, NumBenchmarks, NumElementsToValidate,
   NumElementsToValidateWinner, NumWarmups, ParallelGpuExecution, PerfModelL2ReadBwMul, Platform, PrintTensorA,
   PrintTensorAmaxD, PrintTensorB, PrintTensorBias, PrintTensorC, PrintTensorD, PrintTensorGate, PrintTensorRef,
   PrintTensorScaleAlphaVec, PruneSparseMode, RotatingBufferSize, RotatingMode, SleepPercent, SolutionSelectionAlg,
   StinkyTofuDebugLevel, SyncsPerBenchmark, ValidationMaxToPrint]
number:
  [GranularityThreshold, PerfModelL2ReadHits, PerfModelL2WriteHits, PerfModelReadEfficiency, PredictionThreshold,
   SkipSlowSolutionRatio]
string:
  [BuildIdKind, CMakeBuildType, CMakeCFlags, CMakeCXXFlags, CodeObjectVersion, CpuOnlyArch, HipClangVersion,
   LibraryFormat, LibraryUpdateFile, LogicFormat, MinimumRequiredVersion, PerformanceMetric, RuntimeLanguage,
   StinkyTofuDebugPass, StinkyTofuPassOrderSnapshotJson, StinkyTofuPrintAfterPass, StinkyTofuPrintBeforePass]
list:
  [DataInitValueActivationArgs, ISA, StreamKHybridMode]
string or null:
  [AMDSMIPath, ClientExecutionLockPath, RocProfCounter]
any:
  [Architecture, Assembler, CCompiler, CxxCompiler, Device, Experimental, ForceGenerateKernel, GenSolTable,
   LogicFilter, LogicPath, OffloadBundler, OutputPath, PrintIndexAssignmentInfo, PrintLevel,
   PrintSolutionRejectionReason, UseCompression]
retired:
  [AMDGPUArchPath, AssemblerPath, BenchmarkDataPath, BenchmarkProblemsPath, BufferOffsetA, BufferOffsetB,
   BufferOffsetC, BufferOffsetD, ClientArgs, ClientBuildPath, CodeFromFiles, ConvolutionVsContraction, CurrentISA,
   CustomKernelDirectory, DebugKernel, DebugSkipAtomic, DebugSkipNonAtomic, DeviceLDS, DictLibraryLogic, EmbedLibrary,
   EnableAsserts, EnableDebugA, EnableDebugB, EnableDebugC, EnableHalf, ExitAfterKernelGen, ExpandRanges,
   ExpectedValueC, ExperimentalLogicDir, FlushCount, FlushMemorySize, ForceCExpectedValue, GenerateManifestAndExit,
   IgnoreAsmCapCache, IndexChars, LibraryClientPath, LibraryLogicPath, LibraryPrintDebug, MaxDepthU, MaxFileName,
   MaxLDS, MergeFiles, MinKForGSU, NewClient, NumMergedFiles, PackageLibrary, PrintConvolutionUsage,
   PrintIndexAssignments, PrintTiming, Profiler, ROCmAgentEnumeratorPath, ROCmSMIPath, SaveTemps, ScriptPath,
   ShortNames, SortProblems, SourcePath, SplitGSU, SupportedISA, UnrollLoopEfficiencyEnable, ValidateLibrary,
   VerifyManifest, WavefrontWidth, WorkingPath]
