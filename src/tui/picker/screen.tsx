import { type ReactNode, useMemo, useState } from 'react';
import type { AccountScope, ListedInstance, ListingHooks } from '../../actions/list-instances.ts';
import { renderStatusMark } from '../../reporters/labels.ts';
import { createSpan, wrapText } from '../../reporters/line.ts';
import { collapseWhitespace, formatQuantity, getErrorMessage } from '../../util/text.ts';
import { bindKey } from '../components/keymap.tsx';
import { Cell, clampNameWidth, INSTANCE_ID_WIDTH, measureNameWidth } from '../components/list.tsx';
import { FilterField } from '../components/prompt.tsx';
import { Screen } from '../components/screen.tsx';
import { ClampedLines, Title } from '../components/text.tsx';
import { useOnMount, useTask } from '../hooks/use-task.ts';
import { ScopeSwitcher } from './scope-switcher.tsx';
import { useCombobox } from './use-combobox.tsx';

interface PickerScreenProps {
  initialScope: AccountScope;
  listInstances(scope: AccountScope, hooks: ListingHooks): Promise<void>;
  listProfiles(): Promise<string[]>;
  renderDiagnosis(target: string, scope: AccountScope, onBack: () => void): ReactNode;
}

interface Listing {
  requestedScope: AccountScope;
  /** `requestedScope`, completed from the environment and the AWS config files. */
  resolvedScope: AccountScope;
  regionNames?: Promise<string[]>;
  instances: ListedInstance[];
  isLoading: boolean;
  error?: string;
}

const STATE_WIDTH = 'shutting-down'.length;
const ADDRESS_WIDTH = '255.255.255.255'.length;
const MAX_WARNING_ROWS = 5;
const WARNING_PREFIX = [renderStatusMark('warn'), createSpan(' ')];
const NO_INSTANCES = 'No instances found. Switch the region or the profile, or type any target.';

const listFields = ({ id, name, state, address }: ListedInstance): (string | undefined)[] => [id, name, state, address];

function createListing(scope: AccountScope): Listing {
  return { requestedScope: scope, resolvedScope: scope, instances: [], isLoading: true };
}

/** Lists the instances of `initialScope` page by page. Also returns a function that lists those of another scope. */
function useListing({ initialScope, listInstances }: PickerScreenProps): [Listing, (scope: AccountScope) => void] {
  const [listing, setListing] = useState(() => createListing(initialScope));
  const runTask = useTask();
  const loadScope = (scope: AccountScope): void =>
    runTask(async ({ signal, ask }) => {
      const updateListing = (getChanges: (previous: Listing) => Partial<Listing>): void => {
        if (!signal.aborted) setListing((previous) => ({ ...previous, ...getChanges(previous) }));
      };
      updateListing(() => ({ ...createListing(scope), error: undefined }));
      await listInstances(scope, {
        signal,
        ask,
        onScope: (resolvedScope, regionNames) => updateListing(() => ({ resolvedScope, regionNames })),
        onPage: (page) => updateListing(({ instances }) => ({ instances: instances.concat(page) })),
      }).catch((error) => updateListing(() => ({ error: getErrorMessage(error) })));
      updateListing(() => ({ isLoading: false }));
    });
  useOnMount(() => loadScope(initialScope));
  return [listing, loadScope];
}

/** The instances of one region. Any target can be typed, even if the listing fails. */
export function PickerScreen(props: PickerScreenProps): ReactNode {
  const [{ requestedScope, resolvedScope, regionNames, instances, isLoading, error }, loadScope] = useListing(props);
  const [child, setChild] = useState<{ target: string } | { setting: keyof AccountScope }>();
  const nameWidth = useMemo(() => measureNameWidth(instances), [instances]);
  const { textInput, list, selected, userPrefix } = useCombobox({
    title: 'Instances',
    verb: 'Diagnose',
    rows: instances,
    listFields,
    renderRow: ({ id, name = '-', state = '-', address = '-' }, rowWidth) => (
      <>
        <Cell width={clampNameWidth(nameWidth, rowWidth, [INSTANCE_ID_WIDTH, STATE_WIDTH, ADDRESS_WIDTH])}>{name}</Cell>
        <Cell width={INSTANCE_ID_WIDTH}>{id}</Cell>
        <Cell width={STATE_WIDTH}>{[createSpan(state, state === 'running' ? 'green' : 'yellow')]}</Cell>
        <Cell>{address}</Cell>
      </>
    ),
  });

  const closeChild = (): void => setChild(undefined);
  if (child && 'target' in child) return props.renderDiagnosis(child.target, requestedScope, closeChild);
  if (child) {
    const { setting } = child;
    return (
      <ScopeSwitcher
        setting={setting}
        currentName={resolvedScope[setting]}
        listNames={setting === 'profile' ? props.listProfiles : async () => regionNames ?? []}
        onSubmit={(name) => {
          closeChild();
          loadScope({ ...requestedScope, [setting]: name });
        }}
        onBack={closeChild}
      />
    );
  }

  const openDiagnosis = (): void => {
    if (selected) setChild({ target: typeof selected === 'string' ? selected : userPrefix + selected.id });
  };
  const bindings = [
    bindKey('enter', 'diagnose', 'Diagnose the selected instance. A user@ prefix sets the SSH user', openDiagnosis),
    bindKey('ctrl-r', 'region', 'Switch the region', () => setChild({ setting: 'region' })),
    bindKey('ctrl-p', 'profile', 'Switch the profile', () => setChild({ setting: 'profile' })),
    bindKey('ctrl-l', false, 'Reload the list', () => loadScope(requestedScope)),
    bindKey('escape', textInput.value !== '' && 'clear', 'Clear the filter', () => textInput.onChange('')),
  ];
  const { region, profile } = resolvedScope;
  const progress = isLoading
    ? `listing… ${instances.length || ''}`
    : !error && formatQuantity(instances.length, 'instance');
  const warning = error ? collapseWhitespace(error) : !isLoading && instances.length === 0 && NO_INSTANCES;
  const header = (
    <>
      <Title title="sshwhy" details={[region, profile && `profile ${profile}`, progress]} />
      {warning && (
        <ClampedLines maxRows={MAX_WARNING_ROWS} format={(width) => wrapText(WARNING_PREFIX, warning, width)} />
      )}
      <FilterField value={textInput.value} placeholder="type or paste an instance ID, name or IP address" />
    </>
  );
  return <Screen header={header} list={list} textInput={textInput} bindings={bindings} />;
}
